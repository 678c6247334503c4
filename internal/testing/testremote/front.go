// Package testremote starts, on loopback, the servers that a source can be on. They are
// Go implementations, or the real programs if CHANNELD_INTEROP is set.
package testremote

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
)

// User and Password are what every server here asks for.
const (
	User     = "robot"
	Password = "s3cr3t-marked"
)

var interop = os.Getenv("CHANNELD_INTEROP") != ""

// State is how a Front treats a connection.
type State int

// The states.
const (
	Up State = iota
	// Down closes a connection at once, and Hanging never answers.
	Down
	Hanging
)

// Front forwards connections to a server. It counts the traffic, and can simulate an outage.
type Front struct {
	// Host is the address that the Front listens on.
	Host string
	// Requests counts HTTP requests, Connections counts all connections, and Sent counts the bytes sent to clients.
	Requests, Connections, Sent atomic.Int64
	// CutAt, if set, closes each connection that would make Sent exceed this number.
	CutAt atomic.Int64

	mu    sync.Mutex
	state State
	open  []net.Conn
}

func newFront(t testing.TB, server string) *Front {
	t.Helper()
	listener := listen(t)
	f := &Front{Host: listener.Addr().String()}
	t.Cleanup(func() { f.Set(Down) })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go f.pass(client, server)
		}
	}()
	return f
}

// Set changes the state, and closes the connections that are open.
func (f *Front) Set(state State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, connection := range f.open {
		_ = connection.Close()
	}
	f.state, f.open = state, nil
}

func (f *Front) pass(client net.Conn, server string) {
	f.Connections.Add(1)
	f.mu.Lock()
	state := f.state
	f.open = append(f.open, client)
	f.mu.Unlock()
	if state == Hanging {
		return
	}
	defer client.Close()
	if state == Down {
		return
	}
	behind, err := net.Dial("tcp", server) //nolint:noctx // it ends with the client's connection
	if err != nil {
		return
	}
	go func() {
		defer behind.Close()
		_, _ = io.Copy(behind, io.TeeReader(client, counter(func(data []byte) {
			f.Requests.Add(int64(bytes.Count(data, []byte(" HTTP/1.1\r\n"))))
		})))
	}()
	_, _ = io.Copy(reply{f, client}, behind)
}

// reply is the way back to a client.
type reply struct {
	*Front
	client io.Writer
}

func (r reply) Write(data []byte) (int, error) {
	sent, limit := r.Sent.Add(int64(len(data))), r.CutAt.Load()
	if limit > 0 && sent > limit {
		// io.Copy ends at a short write.
		data = data[:max(0, int64(len(data))-(sent-limit))]
	}
	return r.client.Write(data)
}

type counter func([]byte)

func (c counter) Write(data []byte) (int, error) {
	c(data)
	return len(data), nil
}

// Serve starts a handler behind a Front.
func Serve(t testing.TB, handler http.Handler) *Front {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newFront(t, server.Listener.Addr().String())
}

// Guarded refuses requests that lack the Password. The refusal quotes the credentials that were sent, so that tests
// can check that channeld does not print them.
func Guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "wrong password: "+password, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	})
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
