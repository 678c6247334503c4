package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"channeld.io/channeld/internal/testing/promises"
	"channeld.io/channeld/internal/testing/testcluster"
)

// maxViolations keeps one fault that affects many objects from filling the test's output.
const maxViolations = 10

// auditor checks, when a test ends, that channeld has kept all promises in the test's world.
type auditor struct {
	promises.Recorder
	began time.Time
	// user is the name of the world's user. The names of the world's other users begin with it and a dash.
	user string

	mu sync.Mutex
	// accounts are the service accounts that channeld runs as in this world.
	accounts []string
	waived   []promises.Rule
}

// audit must be called before the world starts a process, so that the check runs after all processes have ended.
func audit(w *world) *auditor {
	a := &auditor{began: time.Now(), user: w.name}
	w.t.Cleanup(func() { a.check(w) })
	return a
}

// breaksPromise says that the test makes channeld break a rule on purpose. The other rules still apply.
func (w *world) breaksPromise(rule promises.Rule, reason string) {
	w.t.Helper()
	w.t.Logf("the promise %q is not checked, because %s", rule, reason)
	w.auditor.mu.Lock()
	defer w.auditor.mu.Unlock()
	w.auditor.waived = append(w.auditor.waived, rule)
}

func (a *auditor) addAccount(namespace, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.accounts = append(a.accounts, "system:serviceaccount:"+namespace+":"+name)
}

// noteStart records a process if it is channeld, which may run in a sandbox. It returns what to call at the end.
func (a *auditor) noteStart(command *exec.Cmd, dir string) (ended func(output string)) {
	if program := filepath.Base(command.Path); !strings.HasPrefix(program, "channeld") && program != "bwrap" {
		return func(string) {}
	}
	return a.Start(command, dir)
}

func (a *auditor) isChanneld(user string) bool {
	return user == a.user || strings.HasPrefix(user, a.user+"-") || slices.Contains(a.accounts, user)
}

var worldName = regexp.MustCompile(`\bw\d+\b`)

func (a *auditor) check(w *world) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// Worlds share a cluster. A write concerns this world unless it names only other worlds.
	logged, err := w.cluster.Writes(a.began, func(r testcluster.Request) bool {
		named := worldName.FindAllString(r.User.Name+" "+r.URI+" "+r.Object.Name, -1)
		return len(named) == 0 || slices.Contains(named, w.name) || slices.Contains(named, a.user)
	})
	must(w.t, err)
	writes := make([]promises.Write, len(logged))
	for i, entry := range logged {
		writes[i] = promises.FromAudit(entry, a.isChanneld)
	}
	violations := promises.Check(a.History(writes), a.waived...)
	for _, violation := range violations[:min(len(violations), maxViolations)] {
		w.t.Error(violation)
	}
}
