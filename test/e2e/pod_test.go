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
	object *corev1.Pod
	w      *world
	root   string
}

// deployOverlay applies an overlay with kubectl, and creates the overlay's Pod so that the API server's admission
// checks the Pod.
func deployOverlay(w *world, overlay, namespace string) *pod {
	w.t.Helper()
	return deployFrom(w, filepath.Join(deployDir, "overlays", overlay), overlay, namespace)
}

func deployFrom(w *world, dir, name, namespace string) *pod {
	w.t.Helper()
	w.kubectl("", "apply", "--warnings-as-errors", "-k", dir)
	var d appsv1.Deployment
	must(w.t, runtime.DefaultUnstructuredConverter.FromUnstructured(w.get("Deployment/"+namespace+"/channeld").Object, &d))
	d.Spec.Template.Name = name
	wanted := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
	admitted, err := w.admin.Core.Pods(namespace).Create(w.t.Context(), wanted, metav1.CreateOptions{})
	must(w.t, err)
	return &pod{admitted, w, w.t.TempDir()}
}

func (p *pod) container(name string) corev1.Container {
	containers := p.object.Spec.Containers
	return containers[slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name })]
}

// fits reports whether the scheduler may choose a node with some labels.
func (p *pod) fits(node labels.Set) bool {
	selector := &metav1.LabelSelector{MatchLabels: p.object.Spec.NodeSelector}
	required := p.object.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for _, e := range required.NodeSelectorTerms[0].MatchExpressions {
		requirement := metav1.LabelSelectorRequirement{
			Key:      e.Key,
			Operator: metav1.LabelSelectorOperator(e.Operator),
			Values:   e.Values,
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	must(p.w.t, err)
	return parsed.Matches(node)
}

func (p *pod) token() string {
	p.w.auditor.addAccount(p.object.Namespace, p.object.Spec.ServiceAccountName)
	accounts := p.w.admin.Core.ServiceAccounts(p.object.Namespace)
	request, err := accounts.CreateToken(p.w.t.Context(), p.object.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(p.w.t, err)
	return request.Status.Token
}

// apiServer returns where the Pod reaches the API server, and the authority to trust.
// As with kOps, the certificate has the Service's name and address, and not the node's.
func (p *pod) apiServer() (address string, authority []byte) {
	w := p.w
	var addresses []net.IP
	if !p.object.Spec.HostNetwork {
		addresses = append(addresses, net.IPv4(127, 0, 0, 1))
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("kubernetes.default.svc", addresses, nil)
	must(w.t, err)
	pair, err := tls.X509KeyPair(chain, key)
	must(w.t, err)
	target, err := url.Parse(w.cluster.Config.Host)
	must(w.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // it would report each watch that is ended
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(w.cluster.Config))
	must(w.t, err)
	server := httptest.NewUnstartedServer(proxy)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.EnableHTTP2 = true
	server.StartTLS()
	w.t.Cleanup(server.Close)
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
			value = p.object.Namespace // the only field that an argument refers to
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
	equal(p.w.t, "the port of the probes", fmt.Sprint(":", container.Ports[0].ContainerPort), port)
	return append(arguments, "--listen=127.0.0.1:0")
}

// run starts the binary with the container's arguments and its account's token.
func (p *pod) run(sourceURL string) (daemon *process, stop func()) {
	address, authority := p.apiServer()
	kubeconfig := filepath.Join(p.root, "kubeconfig")
	must(p.w.t, testcluster.WriteKubeconfig(kubeconfig, "https://"+address, authority, &api.AuthInfo{Token: p.token()}))
	command := exec.Command(daemonBinary, p.arguments(p.root, sourceURL)...)
	command.Env = []string{"KUBECONFIG=" + kubeconfig}
	for _, variable := range p.container("channeld").Env {
		if variable.Name == "DOCKER_CONFIG" {
			command.Env = append(command.Env, variable.Name+"="+p.root+variable.Value)
		}
	}
	daemon = startProcess(p.w, command)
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
	projectVolume(w, p.root+"/addons", files{"a.yaml": text})
	if len(p.object.Spec.Containers) == 1 {
		return ""
	}
	runGit(w, w.dir, "add", ".")
	runGit(w, w.dir, "commit", "-m", value)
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
	must(p.w.t, os.MkdirAll(root, 0o750))
	runGit(p.w, root, "init")
	runGit(p.w, root, "fetch", repository, "HEAD", "--depth", "1")
	commit = runGit(p.w, root, "rev-parse", "FETCH_HEAD")
	runGit(p.w, root, "worktree", "add", "--force", "--detach", ".worktrees/"+commit, commit)
	old, err := os.Readlink(link)
	swap(p.w.t, link, ".worktrees/"+commit)
	if err == nil {
		must(p.w.t, os.RemoveAll(filepath.Join(root, old)))
	}
	return commit
}

// deployWith installs an overlay with some components, and returns its Pod, which gets the given name.
func deployWith(w *world, name, overlay string, components ...string) *pod {
	dir := w.t.TempDir()
	deploy, err := filepath.Abs(deployDir)
	must(w.t, err)
	must(w.t, os.Symlink(deploy, dir+"/deploy"))
	listed := "deploy/components/" + strings.Join(components, ", deploy/components/")
	writeFile(w.t, dir+"/kustomization.yaml", "resources: [deploy/overlays/"+overlay+"]\ncomponents: ["+listed+"]")
	return deployFrom(w, dir, name, "channeld")
}
