package main

import (
	"context"
	"net"
	"net/url"
	"time"
)

// distant returns an address that reaches server with an added round-trip time. It delays bytes, so the round trips
// of TLS and HTTP/2 are delayed as on a real network.
func distant(ctx context.Context, server string, roundTrip time.Duration) (address string, stop func()) {
	listener := must((&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0"))
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far := must((&net.Dialer{}).DialContext(ctx, "tcp", must(url.Parse(server)).Host))
			go delay(near, far, roundTrip/2)
			go delay(far, near, roundTrip/2)
		}
	}()
	return "https://" + listener.Addr().String(), func() { check(listener.Close()) }
}

func delay(from, to net.Conn, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	line := make(chan packet, 4096)
	go func() {
		defer to.Close()
		for p := range line {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // the other direction notices a closed peer
		}
	}()
	defer close(line)
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		line <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(by)}
	}
}
