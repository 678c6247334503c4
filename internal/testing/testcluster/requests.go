package testcluster

import (
	"encoding/json"
	"time"
)

// The users that the control plane itself acts as, and the administrator of Cluster.Config.
const (
	APIServerUser   = "system:apiserver"
	ControllersUser = "controllers"
	AdminUser       = "admin"
)

// auditPolicy logs a request as it arrives, so the request is in the log before its client has
// an answer. Requests of the control plane and of the administrator are left out.
func auditPolicy(options Options) string {
	policy := `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, Panic]
omitManagedFields: true
rules:`
	if options.AuditWrites {
		policy += writeRules
	}
	return policy + `
- {level: None, users: ` + builtInUsers + `}
- {level: Metadata, omitStages: [ResponseComplete]}
`
}

const builtInUsers = "[" + APIServerUser + ", " + ControllersUser + ", " + AdminUser + "]"

// writeRules also log each write when it is answered. The first rule that matches decides.
// The body of a Secret is never logged. Of the built-in users' writes, only the status of
// Jobs and Pods is logged with its body, because that status says whether a hook has failed.
const writeRules = `
- level: None
  users: ` + builtInUsers + `
  resources: [{group: "", resources: [events]}, {group: events.k8s.io}, {group: coordination.k8s.io}]
- level: Request
  users: ` + builtInUsers + `
  verbs: &writes [create, update, patch, delete, deletecollection]
  resources: [{group: "", resources: [pods/status]}, {group: batch, resources: [jobs/status]}]
  omitStages: [RequestReceived]
- level: Metadata
  users: ` + builtInUsers + `
  verbs: [create, update, patch, delete]
  omitStages: [RequestReceived]
- level: None
  users: ` + builtInUsers + `
- level: Metadata
  resources: [{group: coordination.k8s.io}]
  omitStages: [ResponseComplete]
- level: Metadata
  verbs: *writes
  resources: [{group: "", resources: [secrets]}]
- level: Request
  verbs: *writes`

// Request is a request as the audit log has it on arrival.
type Request struct {
	Verb string    `json:"verb"`
	URI  string    `json:"requestURI"`
	At   time.Time `json:"requestReceivedTimestamp"`
	// User is who has logged in, also if the request impersonates another user.
	User struct {
		Name string `json:"username"`
	} `json:"user"`
	Object struct {
		Group       string `json:"apiGroup"`
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
}

// Upkeep reports whether the request is a watch or concerns a Lease.
func (r Request) Upkeep() bool { return r.Verb == "watch" || r.Object.Resource == "leases" }

// Writes reports whether the request can change an object.
func (r Request) Writes() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Write is a request that can change an object, with the server's answer. Writes to Leases are not logged so.
type Write struct {
	Request
	Answer struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	// Body is what the client has sent, where the audit policy logs that.
	Body json.RawMessage `json:"requestObject"`
}
