package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// The programs of a control plane.
const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	Kubectl           = "kubectl"
)

const (
	packagedVersion = "1.34"
	// builtVersion is the version that tools/controlplane/go.mod requires.
	builtVersion = "v1.37.2"
)

// Binary returns the path of a program of the control plane. The program comes from KUBEBUILDER_ASSETS if that is
// set, else from conda-forge if micromamba is installed, else from a build from source.
// CHANNELD_CONTROL_PLANE=source forces the build. Fetched and built programs are kept in the user's cache
// directory.
func Binary(ctx context.Context, name string) (string, error) {
	fromSource := os.Getenv("CHANNELD_CONTROL_PLANE") == "source"
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" && !fromSource {
		// The usual set of assets has no controller manager.
		if path, err := exec.LookPath(filepath.Join(assets, name)); err == nil || name != controllerManager {
			return path, err
		}
	}
	key, get := "source-"+builtVersion, build
	if usesConda() {
		key, get = "conda-"+packagedVersion, install
	}
	dir, err := cached(key, func(dir string) error { return get(ctx, dir) })
	return filepath.Join(dir, "bin", name), err
}

func usesConda() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil && os.Getenv("CHANNELD_CONTROL_PLANE") != "source"
}

// cached fills a directory of the cache once, even if several test processes ask at the same time.
func cached(key string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "channeld", key)
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	complete := filepath.Join(dir, "complete")
	if _, err := os.Stat(complete); err == nil {
		return dir, nil
	}
	if err := errors.Join(os.RemoveAll(dir), fill(dir)); err != nil {
		return "", fmt.Errorf("getting %s: %w", key, err)
	}
	return dir, os.WriteFile(complete, nil, 0o600)
}

func install(ctx context.Context, dir string) error {
	fmt.Fprintln(os.Stderr, "Installing etcd and Kubernetes", packagedVersion, "with micromamba, once.")
	return installPackages(ctx, dir, "kubernetes-server="+packagedVersion, "kubernetes-client="+packagedVersion, "etcd")
}

func installPackages(ctx context.Context, dir string, packages ...string) error {
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	return run(exec.CommandContext(ctx, "micromamba", append(args, packages...)...))
}

func build(ctx context.Context, dir string) error {
	fmt.Fprintln(os.Stderr, "Building etcd and Kubernetes", builtVersion, "from source, once.",
		"This takes five to ten minutes.")
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	bin := filepath.Join(dir, "bin")
	linkerFlags := "-s -w -X k8s.io/component-base/version.gitVersion=" + builtVersion
	command := exec.CommandContext(ctx, "go", "build", "-o", bin+"/", "-ldflags", linkerFlags, "tool")
	command.Dir, command.Env = filepath.Join(root, "tools", "controlplane"), append(os.Environ(), "CGO_ENABLED=0")
	if err := run(command); err != nil {
		return err
	}
	return os.Rename(filepath.Join(bin, "server"), filepath.Join(bin, etcd))
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

// moduleRoot returns the top of the checkout that the working directory is in.
func moduleRoot(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	return strings.TrimSpace(string(output)), err
}
