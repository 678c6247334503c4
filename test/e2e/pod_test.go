package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"channeld.io/channeld/internal/testing/testcluster"
)

// pod plays the kubelet for a Deployment's Pod. The directory root holds the Pod's volumes.
type pod struct {
	*corev1.Pod
	w    *world
	root string
}

// deploy applies an overlay with kubectl, and creates the overlay's Pod so that the API server's admission checks
// it.
func (w *world) deploy(overlay, namespace string) *pod {
	w.Helper()
	return w.deployFrom(filepath.Join(deployDir, "overlays", overlay), overlay, namespace)
}

func (w *world) deployFrom(dir, name, namespace string) *pod {
	w.Helper()
	w.kubectl("", "apply", "--warnings-as-errors", "-k", dir)
	var d appsv1.Deployment
	must(w, runtime.DefaultUnstructuredConverter.FromUnstructured(w.get("Deployment/"+namespace+"/channeld").Object, &d))
	d.Spec.Template.Name = name
	wanted := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	admitted, err := w.admin.Core.Pods(namespace).Create(w.Context(), wanted, metav1.CreateOptions{})
	must(w, err)
	return &pod{admitted, w, w.TempDir()}
}

func (p *pod) container(name string) corev1.Container {
	return p.Spec.Containers[slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })]
}

// fits reports whether the scheduler may choose a node with some labels.
func (p *pod) fits(node labels.Set) bool {
	selector := &metav1.LabelSelector{MatchLabels: p.Spec.NodeSelector}
	required := p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for _, e := range required.NodeSelectorTerms[0].MatchExpressions {
		requirement := metav1.LabelSelectorRequirement{
			Key:      e.Key,
			Operator: metav1.LabelSelectorOperator(e.Operator),
			Values:   e.Values,
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	must(p.w, err)
	return parsed.Matches(node)
}

func (p *pod) token() string {
	p.w.auditor.addAccount(p.Namespace, p.Spec.ServiceAccountName)
	accounts := p.w.admin.Core.ServiceAccounts(p.Namespace)
	request, err := accounts.CreateToken(p.w.Context(), p.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(p.w, err)
	return request.Status.Token
}

// apiServer returns where the Pod reaches the API server, and the authority to trust.
// As with kOps, the certificate has the Service's name and address, and not the node's.
func (p *pod) apiServer() (address string, authority []byte) {
	w := p.w
	var addresses []net.IP
	if !p.Spec.HostNetwork {
		addresses = append(addresses, net.IPv4(127, 0, 0, 1))
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("kubernetes.default.svc", addresses, nil)
	must(w, err)
	pair, err := tls.X509KeyPair(chain, key)
	must(w, err)
	target, err := url.Parse(w.cluster.Config.Host)
	must(w, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // it would report each watch that is ended
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(w.cluster.Config))
	must(w, err)
	server := httptest.NewUnstartedServer(proxy)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.EnableHTTP2 = true
	server.StartTLS()
	w.Cleanup(server.Close)
	return server.Listener.Addr().String(), chain
}

// arguments returns the arguments of channeld's container, for volumes that are mounted below root.
func (p *pod) arguments(root, sourceURL string) []string {
	container := p.container("channeld")
	line := strings.Join(container.Args, " ")
	for _, variable := range container.Env {
		value := variable.Value
		switch {
		case variable.ValueFrom != nil:
			value = p.Namespace // the only field that an argument refers to
		case strings.HasPrefix(value, "/"):
			value = root + value
		case strings.Contains(value, "://"):
			value = sourceURL
		}
		line = strings.ReplaceAll(line, "$("+variable.Name+")", value)
	}
	local := strings.NewReplacer("=/secrets/", "="+root+"/secrets/", "--hook-listen=:8081", "--hook-listen=127.0.0.1:0")
	arguments := strings.Fields(local.Replace(line))
	port := ":8080"
	for _, argument := range arguments {
		if listen, set := strings.CutPrefix(argument, "--listen="); set {
			port = listen
		}
	}
	equal(p.w, "the port of the probes", fmt.Sprint(":", container.Ports[0].ContainerPort), port)
	return append(arguments, "--listen=127.0.0.1:0")
}

// run starts the binary with the container's arguments and its account's token.
func (p *pod) run(sourceURL string) (daemon *process, stop func()) {
	address, authority := p.apiServer()
	kubeconfig := filepath.Join(p.root, "kubeconfig")
	must(p.w, testcluster.WriteKubeconfig(kubeconfig, "https://"+address, authority, &api.AuthInfo{Token: p.token()}))
	command := exec.Command(daemonBinary, p.arguments(p.root, sourceURL)...)
	command.Env = []string{"KUBECONFIG=" + kubeconfig}
	for _, variable := range p.container("channeld").Env {
		if variable.Name == "DOCKER_CONFIG" {
			command.Env = append(command.Env, variable.Name+"="+p.root+variable.Value)
		}
	}
	daemon = p.w.start(command)
	return daemon, daemon.stop
}

func (p *pod) awaitProbes(daemon *process) {
	container := p.container("channeld")
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		p.w.eventually("the probe passes", func() bool { return daemon.get(probe.HTTPGet.Path).code == http.StatusOK })
	}
}

// publish gives the ConfigMap from-overlay a value, in whichever source the Pod has.
func (p *pod) publish(value string) (commit string) {
	w := p.w
	text := configMap("from-overlay", "data: {a: "+value+"}")
	w.write("addons/a.yaml", text)
	w.project(p.root+"/addons", files{"a.yaml": text})
	if len(p.Spec.Containers) == 1 {
		return ""
	}
	w.git(w.dir, "add", ".")
	w.git(w.dir, "commit", "-m", value)
	return p.gitSync(w.dir)
}

func (p *pod) gitSyncFlags() map[string]string {
	flags := map[string]string{}
	for _, arg := range p.container("git-sync").Args {
		name, value, _ := strings.Cut(arg, "=")
		flags[name] = value
	}
	return flags
}

// gitSync does what git-sync does for a new commit, with real git, by the container's flags.
func (p *pod) gitSync(repository string) (commit string) {
	flags := p.gitSyncFlags()
	root := p.root + flags["--root"]
	link := filepath.Join(root, flags["--link"])
	must(p.w, os.MkdirAll(root, 0o750))
	p.w.git(root, "init")
	p.w.git(root, "fetch", repository, "HEAD", "--depth", "1")
	commit = p.w.git(root, "rev-parse", "FETCH_HEAD")
	p.w.git(root, "worktree", "add", "--force", "--detach", ".worktrees/"+commit, commit)
	old, err := os.Readlink(link)
	swap(p.w, link, ".worktrees/"+commit)
	if err == nil {
		must(p.w, os.RemoveAll(filepath.Join(root, old)))
	}
	return commit
}

// deployWith installs an overlay with some components, and returns its Pod, which gets the given name.
func (w *world) deployWith(name, overlay string, components ...string) *pod {
	dir := w.TempDir()
	deploy, err := filepath.Abs(deployDir)
	must(w, err)
	must(w, os.Symlink(deploy, dir+"/deploy"))
	listed := "deploy/components/" + strings.Join(components, ", deploy/components/")
	writeFile(w, dir+"/kustomization.yaml", "resources: [deploy/overlays/"+overlay+"]\ncomponents: ["+listed+"]")
	return w.deployFrom(dir, name, "channeld")
}
