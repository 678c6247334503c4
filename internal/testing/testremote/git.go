package testremote

import (
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Repository is a git repository whose work tree is a given directory.
type Repository struct {
	t testing.TB
	// Path is the path of the git directory. It ends in /fleet.git.
	Path     string
	workTree string
}

// NewRepository creates a repository with the branch main.
func NewRepository(t testing.TB, workTree string) *Repository {
	t.Helper()
	r := &Repository{t: t, Path: filepath.Join(t.TempDir(), "fleet.git"), workTree: workTree}
	r.Git("init", "--initial-branch=main")
	return r
}

// Git runs git in the repository, and returns its output.
func (r *Repository) Git(args ...string) string {
	r.t.Helper()
	identity := []string{"-c", "user.name=test", "-c", "user.email=test@example.com"}
	command := exec.CommandContext(r.t.Context(), "git", append(identity, args...)...)
	command.Dir = r.workTree
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_DIR="+r.Path, "GIT_WORK_TREE="+r.workTree)
	return run(r.t, command)
}

// Commit commits the whole work tree, and returns the commit.
func (r *Repository) Commit() string {
	r.t.Helper()
	r.Git("add", "--all")
	r.Git("commit", "--allow-empty", "--message=change")
	return r.Git("rev-parse", "HEAD")
}

// Handler is git http-backend, with the repository at /fleet.git.
func (r *Repository) Handler() http.Handler {
	r.t.Helper()
	return &cgi.Handler{
		Path:   filepath.Join(r.Git("--exec-path"), "git-http-backend"),
		Env:    []string{"GIT_PROJECT_ROOT=" + filepath.Dir(r.Path), "GIT_HTTP_EXPORT_ALL=1"},
		Stderr: io.Discard,
	}
}
