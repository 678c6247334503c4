package testcluster

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// A request is logged as it arrives, so it is in the log before its client has
// an answer. The control plane's own are left out.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete, Panic]
rules:
- {level: None, users: [system:apiserver, controllers, admin]}
- {level: Metadata}
`

// Request is an entry of the audit log.
type Request struct {
	Verb string    `json:"verb"`
	URI  string    `json:"requestURI"`
	At   time.Time `json:"requestReceivedTimestamp"`
	User struct {
		Name string `json:"username"`
	} `json:"user"`
	Object struct {
		Resource string `json:"resource"`
	} `json:"objectRef"`
}

// Upkeep reports whether the request is a watch or concerns a Lease.
func (r Request) Upkeep() bool { return r.Verb == "watch" || r.Object.Resource == "leases" }

// Writes reports whether the request is one that can change an object.
func (r Request) Writes() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

func (c *Cluster) auditLog() string { return filepath.Join(c.dir, "audit.log") }

// Requests returns what a user has asked of the API server since a time.
func (c *Cluster) Requests(user string, since time.Time) ([]Request, error) {
	file, err := os.Open(c.auditLog())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var requests []Request
	for decoder := json.NewDecoder(file); ; {
		var request Request
		if err := decoder.Decode(&request); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return requests, nil
		} else if err != nil {
			return nil, err
		}
		if request.User.Name == user && !request.At.Before(since) {
			requests = append(requests, request)
		}
	}
}
