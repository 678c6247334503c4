// Package testcluster runs a real etcd and kube-apiserver on loopback, for the
// tests, the demo and the benchmark.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const startLimit = 3 * time.Minute

// Options choose what runs besides etcd and the API server.
type Options struct {
	// Controllers runs kube-controller-manager.
	Controllers bool
	// Webhooks turns webhook admission on. It is off by default, because real addons register webhooks whose backends
	// never start here. Turn it on in a test that serves its own webhook.
	Webhooks bool
	// Audit keeps a log of requests; see Requests.
	Audit bool
	// AuditWrites adds the answers and bodies of writes to that log, which slows the server; see Writes.
	AuditWrites bool
	// AdmissionConfig is a file that configures admission plugins.
	AdmissionConfig string
}

// Cluster is a running control plane.
type Cluster struct {
	// Config and Kubeconfig log in as an administrator.
	Config     *rest.Config
	Kubeconfig string

	dir         string
	audit       auditLog
	plane       envtest.ControlPlane
	controllers *exec.Cmd
	// signing guards envtest's authority, which is not safe for concurrent use.
	signing sync.Mutex
}

// Start returns once the API server is ready.
func Start(ctx context.Context, options Options) (c *Cluster, err error) {
	log.SetLogger(logr.Discard())
	c = &Cluster{}
	c.dir, err = os.MkdirTemp("", "channeld-cluster-")
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx, options); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) (err error) {
	c.plane.Etcd = &envtest.Etcd{DataDir: filepath.Join(c.dir, "etcd"), StartTimeout: startLimit, StopTimeout: time.Minute}
	server := c.plane.GetAPIServer()
	server.CertDir, server.StartTimeout = c.dir, startLimit
	server.StopTimeout = 3 * time.Minute // The server may wait a minute for an open request.
	c.plane.Etcd.Path, err = Binary(ctx, etcd)
	if err != nil {
		return err
	}
	server.Path, err = Binary(ctx, apiServer)
	if err != nil {
		return err
	}
	// With aggregator routing the server looks for a Service's endpoints, finds
	// none, and so never dials the cluster IP of an addon's backend.
	flags := server.Configure().
		Set("enable-aggregator-routing", "true").
		Set("advertise-address", "127.0.0.1").
		Set("endpoint-reconciler-type", "none").
		Set("service-cluster-ip-range", "100.64.0.0/13"). // kOps' range, in which its addons pin addresses
		Set("shutdown-watch-termination-grace-period", "1s")
	if !options.Webhooks {
		flags.Append("disable-admission-plugins", "MutatingAdmissionWebhook", "ValidatingAdmissionWebhook")
	}
	if options.AdmissionConfig != "" {
		flags.Set("admission-control-config-file", options.AdmissionConfig)
	}
	if options.Audit {
		c.audit.file = filepath.Join(c.dir, "audit.log")
		policy := filepath.Join(c.dir, "audit-policy.yaml")
		if err := os.WriteFile(policy, []byte(auditPolicy(options)), 0o600); err != nil {
			return err
		}
		flags.Set("audit-policy-file", policy).Set("audit-log-path", c.audit.file).Set("audit-log-maxsize", "4096")
	}
	if err := c.plane.Start(); err != nil {
		return fmt.Errorf("starting the control plane: %w", err)
	}
	c.Config, c.Kubeconfig, err = c.AddUser(AdminUser, "system:masters")
	if err != nil || !options.Controllers {
		return err
	}
	return c.startControllers(ctx)
}

// AddUser returns the configuration, and a kubeconfig file, of a new user.
func (c *Cluster) AddUser(name string, groups ...string) (*rest.Config, string, error) {
	c.signing.Lock()
	defer c.signing.Unlock()
	user, err := c.plane.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{
		QPS:            -1,
		WarningHandler: rest.NoWarnings{},
	})
	if err != nil {
		return nil, "", err
	}
	kubeconfig, err := user.KubeConfig()
	if err != nil {
		return nil, "", err
	}
	file := filepath.Join(c.dir, name+".kubeconfig")
	return user.Config(), file, os.WriteFile(file, kubeconfig, 0o600)
}

func (c *Cluster) startControllers(ctx context.Context) error {
	path, err := Binary(ctx, controllerManager)
	if err != nil {
		return err
	}
	_, kubeconfig, err := c.AddUser(ControllersUser, "system:masters")
	if err != nil {
		return err
	}
	c.controllers = exec.CommandContext(context.WithoutCancel(ctx), path,
		"--kubeconfig", kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=200", "--kube-api-burst=400", "--root-ca-file", filepath.Join(c.dir, "apiserver.crt"))
	return c.controllers.Start()
}

// RestartAPIServer stops the API server and starts it again at the same address.
func (c *Cluster) RestartAPIServer() error {
	return c.withoutAPIServer(func() error { return nil })
}

func (c *Cluster) withoutAPIServer(work func() error) error {
	server := c.plane.GetAPIServer()
	if err := server.Stop(); err != nil {
		return err
	}
	return errors.Join(work(), server.Start())
}

// Snapshot copies etcd's data, and returns a function that puts the copy back. Taking the copy and putting it back
// each restart the control plane.
func (c *Cluster) Snapshot() (restore func() error, err error) {
	data, copied := c.plane.Etcd.DataDir, filepath.Join(c.dir, "etcd-snapshot")
	replace := func(to, from string) error {
		return c.withoutAPIServer(func() error {
			return errors.Join(c.plane.Etcd.Stop(), os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)), c.plane.Etcd.Start())
		})
	}
	return func() error { return replace(data, copied) }, replace(copied, data)
}

// Stop ends the control plane and removes its data.
func (c *Cluster) Stop() error {
	if c.controllers != nil && c.controllers.Process != nil {
		_ = c.controllers.Process.Kill() // it fails only if the process has ended
		_ = c.controllers.Wait()         // which reports the kill
	}
	return errors.Join(c.plane.Stop(), os.RemoveAll(c.dir))
}
