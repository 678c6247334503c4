package e2e

import (
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"

	"channeld.io/channeld/internal/testing/testcluster"
)

func TestASecretThatIsInvalidOrRefusedShowsNoValue(t *testing.T) {
	w := newWorldAlone(t, testcluster.Options{Webhooks: true})
	w.apply("test", webhookConfiguration(serveWebhook(w, func(r *admissionv1.AdmissionRequest) string {
		if r.Name == "refused" || r.Operation == admissionv1.Delete {
			return "refusing " + string(r.Object.Raw) + string(r.OldObject.Raw)
		}
		return ""
	})))
	value := "stringData: {a: " + marked + "}"
	w.kubectl(secret("adopted", value), "apply", "-n", "$NS", "-f", "-")
	w.apply("test", secret("frozen", "immutable: true", value))
	w.write("refused.yaml", secret("refused", value))
	w.eventually("the webhook is in force", func() bool { return w.try("diff", w.dir).code == 2 })
	w.write("a.yaml",
		secret("adopted", "stringData: {b: "+marked+"}"), secret("frozen", "immutable: true", "stringData: {a: "+marked+"2}"),
		secret("invalid", "type: kubernetes.io/dockerconfigjson", "stringData: {.dockerconfigjson: "+marked+"}"),
		secret("warned", "type: kubernetes.io/tls", "stringData: {tls.crt: "+marked+", tls.key: "+marked+"}"),
		secret("mistyped", "type: ["+marked+"]"), secret("misplaced, password: "+marked, "password: "+marked))
	w.write("unparsable.yaml", secret("unparsable", "stringData: {a: *"+marked+"}"))
	w.channeld(2, "diff", w.dir, "-v", "10").has("+  b: '***'")
	w.channeld(2, "diff", w.dir, "--read-only")
	w.sync(1, "-v", "10").has("6 failed", "data[.dockerconfigjson] is invalid", "data is immutable", "unknown field ")
	d := w.run("-v", "10")
	d.awaitLog(passFinished)
	d.get("/metrics").keepsSecrets()
	w.channeld(0, "status", "-o", "yaml")
	eventsOf(w).has("Failed").keepsSecrets()
	output{w: w, text: w.field(recordRef, "")}.has("refused").keepsSecrets()

	d.stop()
	w.channeld(1, "uninstall", "--all").has("Secret $NS/adopted cannot be deleted")

	base, _ := serveSource(w)
	withSecrets := strings.Replace(base, "//", "//user:"+marked+"@", 1) + "/missing.yaml?token=" + marked
	w.channeld(1, "sync", withSecrets, "--channel", "other", "-v", "10").has("404")
}

func TestNamesCannotForgeALineOrDriveTheTerminal(t *testing.T) {
	w := newWorld(t)
	const hostile = "x\x1b[2J\nforged\u009b"
	w.write(hostile+".yaml",
		object("rbac.authorization.k8s.io/v1", "Role", strconv.QuoteToASCII(hostile)),
		configMap(strconv.QuoteToASCII(hostile)),
	)
	outputs := []output{
		w.channeld(2, "diff", w.dir),
		w.sync(1),
		w.channeld(0, "suspend", "--reason", hostile),
		w.channeld(0, "status"),
		w.channeld(0, "resume"),
	}
	for _, format := range []string{"json", "yaml"} {
		outputs = append(outputs, w.channeld(0, "validate", w.dir, "-o", format), w.channeld(0, "status", "-o", format))
	}
	for _, format := range []string{"json", "text"} {
		d := w.run("--log-format", format)
		d.awaitLog("Pass finished")
		if format == "json" {
			outputs = append(outputs, d.get("/metrics"))
		}
		d.stop()
		outputs = append(outputs, d.log())
	}
	for _, o := range append(outputs, eventsOf(w)) {
		o.lacks("\x1b", "\nforged", "\u009b")
	}
}
