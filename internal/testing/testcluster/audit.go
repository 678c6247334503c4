package testcluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// auditLog reads the API server's audit log. It parses each line once, however many tests ask.
type auditLog struct {
	file string

	mu sync.Mutex
	// parsed is the number of bytes at the start of the file that have been parsed.
	parsed   int64
	requests []Request
	writes   []loggedWrite
}

// loggedWrite is a Write and the place of its line in the log. The body stays on disk until a test asks for it.
type loggedWrite struct {
	Write
	offset int64
	length int
}

// catchUp parses the lines that the API server has added. The caller holds mu.
func (l *auditLog) catchUp(file *os.File) error {
	if _, err := file.Seek(l.parsed, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // A line that the server is still writing is parsed next time.
		} else if err != nil {
			return err
		}
		var entry struct {
			Write
			Stage string `json:"stage"`
		}
		if err := json.Unmarshal(line, &entry); err != nil {
			return err
		}
		if entry.Stage == "RequestReceived" {
			l.requests = append(l.requests, entry.Request)
		} else {
			entry.Body = nil
			l.writes = append(l.writes, loggedWrite{entry.Write, l.parsed, len(line)})
		}
		l.parsed += int64(len(line))
	}
}

// read calls use once all complete lines of the log are parsed.
func (l *auditLog) read(use func(*os.File) error) error {
	file, err := os.Open(l.file)
	if err != nil {
		return err
	}
	defer file.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.catchUp(file); err != nil {
		return err
	}
	return use(file)
}

// Requests returns what a user has asked of the API server since a time. It needs Options.Audit.
func (c *Cluster) Requests(user string, since time.Time) (requests []Request, err error) {
	err = c.audit.read(func(*os.File) error {
		for _, request := range c.audit.requests {
			if request.User.Name == user && !request.At.Before(since) {
				requests = append(requests, request)
			}
		}
		return nil
	})
	return requests, err
}

// Writes returns the answered writes since a time that keep selects. It needs Options.AuditWrites.
func (c *Cluster) Writes(since time.Time, keep func(Request) bool) (writes []Write, err error) {
	err = c.audit.read(func(file *os.File) error {
		for _, logged := range c.audit.writes {
			if logged.At.Before(since) || !keep(logged.Request) {
				continue
			}
			line := make([]byte, logged.length)
			if _, err := file.ReadAt(line, logged.offset); err != nil {
				return err
			}
			var write Write
			if err := json.Unmarshal(line, &write); err != nil {
				return err
			}
			writes = append(writes, write)
		}
		return nil
	})
	return writes, err
}
