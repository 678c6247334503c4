package e2e

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

const (
	imageLayout = "../../dist/image"
	accountDir  = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// isolation has the flags that isolate a process as a container is isolated, except for the network.
var isolation = []string{
	"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
	"--as-pid-1", "--die-with-parent", "--cap-drop", "ALL",
}

// image is an OCI image, unpacked in root.
type image struct {
	root   string
	Config struct {
		User       string
		Entrypoint []string
		Env        []string
	}
}

func TestTheImageRunsAsThePodOfEachOverlay(t *testing.T) {
	trivial := []string{"--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"}
	probe := exec.Command("bwrap", slices.Concat(isolation, trivial)...)
	if text, err := probe.CombinedOutput(); err != nil {
		t.Skipf("bubblewrap is missing or cannot run: %v %s", err, text)
	}
	if text, err := offline("go", "-C", "../../tools/image", "list", "-deps", ".").CombinedOutput(); err != nil {
		t.Skipf("the image's builder lacks its modules: run make image once: %v %s", err, text)
	}
	w := newWorldAlone(t, testcluster.Options{})
	program, isStatic := staticSOPS(t)
	runToEnd(w, offline("make", "-C", "../..", "image", "PUSH=", "SOPS="+program)).exits(0)
	unpacked := unpackImage(w)
	runEachOverlay(w, unpacked.run)
	t.Run("with the components", func(t *testing.T) {
		if !isStatic {
			t.Skip("the packaged sops needs libraries that the image lacks: run make sops once")
		}
		w := *w
		w.t = t
		runWithComponents(&w, unpacked)
	})
}

// staticSOPS returns the sops program that make sops has built, and otherwise the packaged program. It does not
// build sops, because that takes minutes.
func staticSOPS(t *testing.T) (program string, isStatic bool) {
	t.Helper()
	built, err := filepath.Glob("../../dist/linux_" + runtime.GOARCH + "/sops-v*")
	must(t, err)
	program, err = filepath.Abs(append(built, sops)[0])
	must(t, err)
	file, err := elf.Open(program)
	must(t, err)
	defer file.Close()
	return program, file.Section(".interp") == nil
}

// runWithComponents checks that the image renders a chart with a variable, and decrypts a file.
func runWithComponents(w *world, unpacked *image) {
	w.delete("Pod/channeld/bootstrap")
	p := deployWith(w, "components", "git-ssh", "age-key", "variables")
	w.apply("test", configMap("channeld-variables, namespace: channeld", "data: {WORD: substituted}"))

	w.dir = p.root + "/git/current/addons"
	w.chart("app", "", greeter)
	w.write("app/values.yaml", "word: ${WORD}")
	encrypt(w, withKey(w), "secret.yaml", secret("decrypted", "stringData: {a: "+marked+"}"), onlyData...)
	key, err := os.ReadFile(strings.TrimPrefix(w.env[0], "SOPS_AGE_KEY_FILE="))
	must(w.t, err)
	writeFile(w.t, p.root+"/sops/age.agekey", string(key))

	_, stop := unpacked.run(p, "")
	defer stop()
	w.awaitField("ConfigMap/default/app", ".data.word", "substituted")
	w.awaitPresent("Secret/default/decrypted")
}

// offline returns a command for which Go downloads nothing.
func offline(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "GOPROXY=off")
	return command
}

func unpackImage(w *world) *image {
	type descriptor struct{ Digest string }
	blob := func(d descriptor) string {
		return filepath.Join(imageLayout, "blobs", strings.Replace(d.Digest, ":", "/", 1))
	}
	var index struct{ Manifests []descriptor }
	readJSON(w, imageLayout+"/index.json", &index)
	var manifest struct {
		Config descriptor
		Layers []descriptor
	}
	readJSON(w, blob(index.Manifests[0]), &manifest)
	unpacked := &image{root: w.t.TempDir()}
	readJSON(w, blob(manifest.Config), unpacked)
	for _, layer := range manifest.Layers {
		runToEnd(w, exec.Command("tar", "-xpzf", blob(layer), "-C", unpacked.root)).exits(0)
	}
	// In the sandbox the files belong to the user. In a Pod they belong to root, so others must be able to read them.
	must(w.t, fs.WalkDir(os.DirFS(unpacked.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode()>>6&0o5 != info.Mode()&0o5 {
			w.t.Errorf("%s has mode %s, which shuts out the Pod's user", name, info.Mode())
		}
		return err
	}))
	return unpacked
}

func readJSON(w *world, file string, into any) {
	w.t.Helper()
	text, err := os.ReadFile(file)
	must(w.t, err)
	must(w.t, json.Unmarshal(text, into))
}

// run starts channeld's container. The container sees only the files of the image and of the Pod's volumes.
func (i *image) run(p *pod, sourceURL string) (daemon *process, stop func()) {
	w := p.w
	address, authority := p.apiServer()
	host, port, err := net.SplitHostPort(address)
	must(w.t, err)
	writeFile(w.t, p.root+accountDir+"/token", p.token())
	writeFile(w.t, p.root+accountDir+"/ca.crt", string(authority))
	writeFile(w.t, p.root+accountDir+"/namespace", p.object.Namespace)

	security := p.object.Spec.SecurityContext
	user, group := fmt.Sprint(*security.RunAsUser), fmt.Sprint(*security.RunAsGroup)
	equal(w.t, "the image's user", i.Config.User, user+":"+group)
	sandbox := slices.Concat(isolation, []string{
		"--info-fd", "3",
		"--uid", user, "--gid", group,
		"--bind", i.root, "/",
		"--proc", "/proc",
		"--dev", "/dev",
		"--ro-bind", p.root + accountDir, accountDir,
	})
	for _, mount := range p.container("channeld").VolumeMounts {
		sandbox = append(sandbox, "--ro-bind", p.root+mount.MountPath, mount.MountPath)
	}
	sandbox = append(sandbox, "--remount-ro", "/", "--chdir", "/")

	info, err := os.Create(filepath.Join(w.t.TempDir(), "info.json"))
	must(w.t, err)
	defer info.Close()
	command := exec.Command("bwrap", slices.Concat(sandbox, i.Config.Entrypoint, p.arguments("", sourceURL))...)
	command.Env = slices.Concat(
		i.Config.Env,
		[]string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port},
	)
	for _, variable := range p.container("channeld").Env {
		if strings.HasPrefix(variable.Name, "SOPS_") {
			command.Env = append(command.Env, variable.Name+"="+variable.Value)
		}
	}
	command.ExtraFiles = []*os.File{info}
	daemon = startProcess(w, command)
	return daemon, func() {
		// Bubblewrap passes on the exit code, and no signal.
		var child struct {
			PID int `json:"child-pid"`
		}
		readJSON(w, info.Name(), &child)
		if child.PID == 0 {
			w.t.Fatal("bubblewrap did not name its child")
		}
		must(w.t, syscall.Kill(child.PID, syscall.SIGTERM))
		daemon.wait().exits(0)
	}
}
