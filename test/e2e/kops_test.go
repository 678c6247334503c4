package e2e

import (
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"channeld.io/channeld/internal/testing/testcluster"
)

func addNodes(w *world) {
	roles := map[string]string{"new": "control-plane", "old": "master", "worker": "node", "other": "other"}
	for name, role := range roles {
		w.apply("kubelet", object("v1", "Node", name+", labels: {node-role.kubernetes.io/"+role+": ''}"))
	}
}

// markedNodes returns the nodes that are marked as needing an update, and removes the marks.
func markedNodes(w *world) string {
	var names []string
	for _, node := range w.list("Node", "", "") {
		if _, has := node.GetAnnotations()["kops.k8s.io/needs-update"]; has {
			names = append(names, node.GetName())
			w.patch("kops", "Node/"+node.GetName(), `{"metadata":{"annotations":null}}`)
		}
	}
	return strings.Join(names, " ")
}

func recordAsKOps(w *world, addon, id, hash string) {
	value := fmt.Sprintf(`{"channel":"s3://state/channel.yaml","id":%q,"manifestHash":%q,"systemGeneration":1}`, id, hash)
	patch := fmt.Sprintf(`{"metadata":{"annotations":{"addons.k8s.io/%s":%q}}}`, addon, value)
	w.patch("kops", "Namespace/kube-system", patch)
}

func TestNodesAreMarkedAfterAnUpgradeAndOnlyThen(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	addNodes(w)
	revision := func(nodes, text string) {
		w.write("channel.yaml", channelFile("name: a, id: k8s, manifest: a.yaml, needsRollingUpdate: "+nodes))
		w.write("a.yaml", text)
	}
	revision("all", anchor)
	w.sync(0)
	revision("all", "# a comment changes no object\n"+anchor)
	w.sync(0)
	revision("all", anchor+"dta: {}")
	w.sync(1)
	equal(t, "after an install and a failed upgrade, the marked nodes", markedNodes(w), "")
	w.wantField("Namespace/kube-system", ".metadata.annotations", "")
	marks := map[string]string{"control-plane": "new old", "workers": "worker", "all": "new old other worker"}
	for nodes, want := range marks {
		revision(nodes, configMap("anchor", "data: {a: "+nodes+"}"))
		w.sync(0)
		equal(t, "for "+nodes+", the marked nodes", markedNodes(w), want)
	}

	// If kOps has installed another version of an addon, the first pass is an upgrade.
	recordAsKOps(w, "b", "k8s", "earlier")
	w.write("channel.yaml", channelFile(
		"name: a, manifest: a.yaml",
		"name: b, id: next, manifest: b.yaml, needsRollingUpdate: workers",
	))
	w.write("b.yaml", configMap("b"))
	w.sync(0)
	equal(t, "after taking over, the marked nodes", markedNodes(w), "worker")
	hash := sha256.Sum256([]byte(strings.TrimSpace(configMap("b"))))
	w.wantField("Namespace/kube-system", `.metadata.annotations.addons\.k8s\.io/b`,
		fmt.Sprintf(`{"channel":"s3://state/channel.yaml","id":"next","manifestHash":"%x","systemGeneration":1}`, hash))
}

func TestTakingOverWhatKOpsInstalledMarksNoNode(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{})
	addNodes(w)
	var entries []string
	for name, hash := range map[string]string{
		"no-hash":    "",
		"plain-hash": fmt.Sprintf("%x", sha256.Sum256([]byte(configMap("plain-hash")+"\n"))),
	} {
		recordAsKOps(w, name, "k8s", hash)
		w.write(name+".yaml", configMap(name)+"\n")
		const entry = "name: %s, id: k8s, manifest: %[1]s.yaml, manifestHash: %q, needsRollingUpdate: all"
		entries = append(entries, fmt.Sprintf(entry, name, hash))
	}
	w.write("channel.yaml", channelFile(entries...))
	recorded := w.field("Namespace/kube-system", ".metadata.annotations")
	w.sync(0)
	equal(t, "after taking over, the marked nodes", markedNodes(w), "")
	w.wantField("Namespace/kube-system", ".metadata.annotations", recorded)

	w.write("no-hash.yaml", configMap("no-hash", "data: {a: b}"))
	w.sync(0)
	equal(t, "after an upgrade, the marked nodes", markedNodes(w), "new old other worker")
}

func TestNeedsPKIMakesOneAuthorityThatStays(t *testing.T) {
	w := newWorld(t)
	w.write("channel.yaml", channelFile(
		"name: $NS, manifest: a.yaml, needsPKI: true, prune: {auto: true}",
		"name: issuers, manifest: issuers.yaml",
	))
	w.write("a.yaml", configMap("a"))
	w.write("issuers.yaml", strings.NewReplacer("$NS.test", "cert-manager.io", "widget", "issuer", "Widget", "Issuer",
		"size: {type: integer}", "ca: {type: object, properties: {secretName: {type: string}}}").Replace(widgets))
	w.sync(0).has("4 created")
	const ca = "Secret/kube-system/$NS-ca"
	w.wantField(ca, ".type", "kubernetes.io/tls")
	w.wantField("Issuer/kube-system/$NS", ".spec.ca.secretName", "$NS-ca")
	decode := func(key string) []byte {
		decoded, err := base64.StdEncoding.DecodeString(w.field(ca, `.data.tls\.`+key))
		must(t, err)
		return decoded
	}
	pair, err := tls.X509KeyPair(decode("crt"), decode("key"))
	must(t, err)
	leaf := pair.Leaf
	must(t, leaf.CheckSignatureFrom(leaf))
	bits := leaf.PublicKey.(*rsa.PublicKey).N.BitLen()
	equal(t, "the authority", fmt.Sprint(leaf.Subject, leaf.IsCA, bits, leaf.NotAfter.Sub(leaf.NotBefore)),
		fmt.Sprint("CN="+w.name+" ", true, 2048, 3650*24*time.Hour))

	data := w.field(ca, ".data")
	d := w.runBriskly()
	d.awaitLog(passFinished)
	d.resync()
	w.write("channel.yaml", channelFile("name: issuers, manifest: issuers.yaml"))
	w.awaitGone("ConfigMap/a")
	w.wantField(ca, ".data", data)
	w.present("Issuer/kube-system/$NS")
}
