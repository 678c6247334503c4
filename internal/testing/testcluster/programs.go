package testcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Program is a program that tests compare channeld with, or that channeld runs.
type Program struct {
	name string
	// packaged is the conda-forge package, and module is the argument for go install. A program that has neither must
	// be on the PATH.
	packaged, module string
}

// The programs.
var (
	SOPS      = Program{"sops", "go-sops=3.13", "github.com/getsops/sops/v3/cmd/sops@v3.13.3"}
	Helm      = Program{"helm", "kubernetes-helm=4", "helm.sh/helm/v4/cmd/helm@v4.3.3"}
	Kustomize = Program{"kustomize", "kustomize=5.8", "sigs.k8s.io/kustomize/kustomize/v5@v5.8.1"}

	// These are only for make interop.
	ORAS      = Program{"oras", "oras", "oras.land/oras/cmd/oras@v1.3.0"}
	Registry  = Program{"registry", "", "github.com/distribution/distribution/v3/cmd/registry@v3.0.0"}
	SeaweedFS = Program{"weed", "seaweedfs", ""}
	SSHD      = Program{"sshd", "openssh", ""}
)

// Path returns the program's path. It fetches or builds the program in the same way as Binary, into a directory of
// its own.
func (p Program) Path(ctx context.Context) (string, error) {
	if p.module == "" && !usesConda() {
		return exec.LookPath(p.name)
	}
	key, get := "source-"+filepath.Base(p.module), func(dir string) error {
		fmt.Fprintln(os.Stderr, "Building", p.module, "from source, once.")
		command := exec.CommandContext(ctx, "go", "install", "-ldflags", "-s -w", p.module)
		command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+filepath.Join(dir, "bin"))
		return run(command)
	}
	if usesConda() && p.packaged != "" {
		key, get = "conda-"+p.name, func(dir string) error {
			fmt.Fprintln(os.Stderr, "Installing", p.name, "with micromamba, once.")
			return installPackages(ctx, dir, p.packaged)
		}
	}
	dir, err := cached(key, get)
	return filepath.Join(dir, "bin", p.name), err
}
