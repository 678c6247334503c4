package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"time"
)

// repository is a directory under git, served by git http-backend.
type repository struct {
	rig      *rig
	dir, url string
}

// withRepository commits a directory as it is.
func (r *rig) withRepository(ctx context.Context, dir string, use func(repository)) {
	server := httptest.NewServer(&cgi.Handler{
		Path: must(exec.LookPath("git")),
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"},
	})
	defer server.Close()
	repo := repository{r, dir, server.URL + "/.git"}
	repo.git(ctx, "init", "--initial-branch=main")
	repo.commit(ctx)
	use(repo)
}

func (r repository) git(ctx context.Context, args ...string) {
	global := []string{"-C", r.dir, "-c", "user.name=bench", "-c", "user.email=bench@example.com"}
	r.rig.execute(ctx, 0, "git", append(global, args...)...)
}

func (r repository) commit(ctx context.Context) {
	r.git(ctx, "add", "--all")
	r.git(ctx, "commit", "--allow-empty", "--message=change")
}

// measurePush times a daemon that reads git by itself, from a push's webhook to the live object.
func measurePush(ctx context.Context, dir string) {
	const addons = 1000 / objectsPerAddon
	table("The daemon on a git repository, with 1,000 objects", "", "measured")
	withRig(ctx, 0, func(r *rig) {
		r.withRepository(ctx, generate(dir+"/repository", addons, "start"), func(repo repository) {
			listener := must((&net.ListenConfig{}).Listen(ctx, "tcp", "127.0.0.1:0"))
			check(listener.Close())
			write(dir+"/secret", "bench")
			hook := must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String()+"/hook", nil))
			hook.Header.Set("Authorization", "Bearer bench")

			call := func() {
				reply, err := http.DefaultClient.Do(hook)
				check(err)
				check(reply.Body.Close())
			}

			args := []string{repo.url, "--hook-listen", listener.Addr().String(), "--hook-secret-file", dir + "/secret"}
			r.withDaemonOn(ctx, args, func(pid int) {
				var pushes []time.Duration
				for i := range trials {
					value := fmt.Sprint("v", i)
					generate(repo.dir, addons, value)
					repo.commit(ctx)
					pushes = append(pushes, r.until(ctx, "addon0a", value, call))
					time.Sleep(300 * time.Millisecond)
				}
				row("a push's webhook to the live object", spread(pushes))
				row("peak memory", mebibytes(peakMemory(pid)))
			})
		})
	})
}
