package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/internal/testing/testremote"
)

const deployDir = "../../deploy"

func runGit(w *world, dir string, args ...string) string {
	w.t.Helper()
	global := []string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	command := exec.Command("git", append(global, args...)...)
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	return strings.TrimSpace(runToEnd(w, command).exits(0).stdout)
}

// runEachOverlay runs the Pod of each overlay in deploy/, and checks that the Pod follows two revisions of its
// source.
func runEachOverlay(w *world, start func(p *pod, sourceURL string) (daemon *process, stop func())) {
	w.apply("test", object("v1", "Namespace", "team, labels: {pod-security.kubernetes.io/enforce: restricted}"))
	base, _ := serveSource(w)
	runGit(w, w.dir, "init")
	for _, overlay := range []string{"git", "git-ssh", "url", "configmap", "namespaced", "bootstrap"} {
		own, target, state := "channeld", "default", "kube-system"
		if overlay == "namespaced" {
			own, target, state = "team", "team", "team"
		}
		p := deployOverlay(w, overlay, own)
		p.publish(overlay + "-1")
		d, stop := start(p, base+"/addons/a.yaml")
		p.awaitProbes(d)
		w.awaitField("ConfigMap/"+target+"/from-overlay", ".data.a", overlay+"-1")
		commit := p.publish(overlay + "-2")
		if overlay == "url" {
			w.channeld(0, "resync", "--state-namespace", state)
		}
		w.awaitField("ConfigMap/"+target+"/from-overlay", ".data.a", overlay+"-2")
		awaitRevision(w, commit, "--state-namespace", state)
		stop()
		d.log().lacks(`"ERROR"`)
		// Each overlay is tried as a first installation.
		w.delete("Deployment/" + own + "/channeld")
	}
}

func TestEachOverlayIsAdmittedAndRunsWithItsOwnAccount(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	runEachOverlay(w, (*pod).run)
	// This is the container by which kubectl debug sends SIGHUP.
	w.kubectl("", "label", "namespace", "channeld", "--overwrite", "pod-security.kubernetes.io/enforce=restricted")
	w.kubectl("", "debug", "-n", "channeld", "git", "--target=channeld", "--profile=restricted", "--image=busybox",
		"--", "kill", "-HUP", "1")
}

// criticalPodsNeedAQuota is how GKE admits Pods.
const criticalPodsNeedAQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
`

func TestThePodIsAdmittedWhereCriticalPodsNeedAQuota(t *testing.T) {
	config := filepath.Join(t.TempDir(), "admission.yaml")
	writeFile(t, config, criticalPodsNeedAQuota)
	w := newWorldAlone(t, testcluster.Options{AdmissionConfig: config})
	admitted := deployOverlay(w, "git", "channeld").object

	elsewhere := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "elsewhere"}, Spec: admitted.Spec}
	_, err := w.admin.Core.Pods(w.name).Create(t.Context(), elsewhere, metav1.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "insufficient quota") {
		t.Fatalf("in a namespace with no quota, the error is %v", err)
	}
}

func TestTheBootstrapPodTakesAnyControlPlaneNodeAndLeavesADeadOne(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{Controllers: true})
	p := deployOverlay(w, "bootstrap", "channeld")
	const role = "node-role.kubernetes.io/control-plane"
	equal(t, "whether it fits a node of kubeadm or kOps", p.fits(map[string]string{role: ""}), true)
	equal(t, "whether it fits a node of k3s", p.fits(map[string]string{role: "true"}), true)
	equal(t, "whether it fits a worker", p.fits(nil), false)

	// The node has no kubelet. The test taints the node itself, so that it need not wait for the node controller.
	unreachable := "spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}"
	w.apply("kubelet", object("v1", "Node", "dead", unreachable))
	placed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "placed"}, Spec: p.object.Spec}
	placed.Spec.NodeName = "dead"
	for _, toleration := range placed.Spec.Tolerations {
		if toleration.TolerationSeconds != nil {
			*toleration.TolerationSeconds = 1
		}
	}
	_, err := w.admin.Core.Pods("channeld").Create(t.Context(), placed, metav1.CreateOptions{})
	must(t, err)
	w.eventually("the Pod is evicted", func() bool { return !isAlive(w, "Pod/channeld/placed") })
}

func TestGitSyncsFailuresAreScrapedAndEndItsContainer(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	p := deployOverlay(w, "git-ssh", "channeld")
	flags := p.gitSyncFlags()
	port := p.container("git-sync").Ports[0]
	equal(t, "the address of the metrics", flags["--http-bind"], fmt.Sprint(":", port.ContainerPort))
	if _, served := flags["--http-metrics"]; !served {
		t.Error("git-sync serves no metrics")
	}
	if strings.HasPrefix(flags["--max-failures"], "-") {
		t.Error("git-sync retries for ever")
	}
	w.channeld(0, "validate", deployDir+"/monitoring", "-o", "yaml").has("- port: " + port.Name)
}

func TestChanneldDoesNotPruneItself(t *testing.T) {
	w := newWorld(t)
	base, err := filepath.Abs(deployDir + "/base")
	must(t, err)
	must(t, os.Symlink(base, w.dir+"/channeld"))
	w.write("a.yaml", anchor)
	w.sync(0).has("6 created")
	w.remove("channeld")
	w.sync(0, "--allow-mass-prune").has("5 kept")
	w.present(
		"Deployment/channeld/channeld",
		"ServiceAccount/channeld/channeld",
		"ClusterRoleBinding/channeld",
		"ResourceQuota/channeld/channeld",
		"Namespace/channeld",
	)
}

func TestAlertsAndTheDashboardUseMetricsThatAreServed(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", anchor)
	d := w.run()
	d.awaitLog(passFinished)
	w.eventually("the pass is counted", func() bool {
		return strings.Contains(d.get("/metrics").text, "channeld_addon_state{")
	})
	served, name := d.get("/metrics"), regexp.MustCompile(`channeld_\w+`)
	var used []string
	users := []string{
		deployDir + "/monitoring/alerts.yaml",
		deployDir + "/monitoring/dashboard.json",
		"../../docs/monitoring.md",
	}
	for _, file := range users {
		text, err := os.ReadFile(file)
		must(t, err)
		used = name.FindAllString(string(text), -1)
		for _, metric := range used {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + metric + `[ {]`).MatchString(served.text) {
				t.Errorf("%s uses %s, which is not served", file, metric)
			}
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (channeld_\w+)`).FindAllStringSubmatch(served.text, -1) {
		if !slices.Contains(used, match[1]) {
			t.Errorf("%s is not documented", match[1])
		}
	}
	w.channeld(0, "validate", deployDir+"/monitoring").has("3 objects")
}

func TestTheOverlaysOfRemoteSourcesRunWithTheirSecrets(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	writeFleet(w, configMap("from-overlay", "data: {a: git}"))
	git := overGitHTTP(w)
	git.publish()
	p := deployWith(w, "git-direct", "git-direct", "webhook")
	writeFile(t, p.root+"/secrets/git/token", testremote.Password)
	writeFile(t, p.root+"/secrets/hook/secret", "open")
	d, stop := p.run(git.source)
	p.awaitProbes(d)
	w.awaitField("ConfigMap/default/from-overlay", ".data.a", "git")
	d.hook("open").exits(http.StatusAccepted)
	w.present("Service/channeld/channeld-hook")
	stop()
	w.delete("Deployment/channeld/channeld")

	writeFleet(w, configMap("from-overlay", "data: {a: oci}"))
	registry := testremote.NewRegistry(t)
	registry.Push("fleet:main", w.dir, "base", "clusters")
	p = deployOverlay(w, "oci", "channeld")
	must(t, os.CopyFS(p.root+"/secrets/registry", os.DirFS(filepath.Dir(registry.Login))))
	d, _ = p.run("oci://" + registry.Host + "/fleet:main//clusters/prod")
	p.awaitProbes(d)
	w.awaitField("ConfigMap/default/from-overlay", ".data.a", "oci")
}
