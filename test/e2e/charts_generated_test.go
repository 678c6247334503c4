package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/manifest"
)

const generatedValuesRef = "Secret/channeld-draws-app"

var (
	generatedPassword = templated("Secret", "password", "stringData:", "  password: {{ randAlphaNum 24 }}")
	generatedToken    = templated("ConfigMap", "token", "data:",
		"  token: {{ uuidv4 | b64enc }}",
		"  made: {{ now | unixEpoch | quote }}",
		"  word: {{ .Values.word | default \"plain\" }}")
)

func TestAChartsRandomValuesAreGeneratedOnce(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", generatedPassword, generatedToken)
	w.channeld(0, "validate", w.dir, "-o", "yaml").has("token: '***'", "word: plain")
	w.channeld(1, "diff", w.dir).has("token: '***'", "word: plain")
	w.deleted(generatedValuesRef)

	_, writes := w.requests(func() { w.sync(0) })
	savedFirst := indexOf(writes, "channeld-draws-app") < indexOf(writes, "/password")
	equal(t, "whether the generated values are saved before the objects", savedFirst, true)
	password, token := w.field("Secret/password", ".data.password"), w.field("ConfigMap/token", ".data.token")
	w.writesNothing(func() { w.sync(0) })

	// A new call of the same function, and a lost record, change no value.
	w.chart("app", "",
		templated("Secret", "other", "stringData:", "  key: {{ randAlphaNum 32 }}"),
		generatedPassword,
		generatedToken,
	)
	w.write("app/values.yaml", "word: changed")
	w.delete(recordRef)
	w.channeld(1, "diff", w.dir).has("+  word: changed").lacks(token)
	w.sync(0)
	w.wantField("Secret/password", ".data.password", password)
	w.wantField("ConfigMap/token", ".data.token", token)

	w.delete(generatedValuesRef)
	w.sync(1).has("Secret $NS/channeld-draws-app, which keeps its random values, is missing", "retry --redraw")
	w.wantField("Secret/password", ".data.password", password)
	w.channeld(0, "retry", "app", "--redraw")
	w.sync(0).has("updated: Secret $NS/password")
	w.writesNothing(func() { w.sync(0) })
}

func TestADaemonKeepsItsGeneratedValuesAndWritesNothingAfterARestart(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", generatedPassword)
	d := w.run()
	w.awaitStatus("Ready")
	saved := w.field(generatedValuesRef, ".data")
	w.delete(generatedValuesRef)
	w.awaitField(generatedValuesRef, ".data", saved)
	d.awaitLog("1 repaired")
	d.stop()

	_, writes := w.requests(func() {
		d = w.run()
		d.awaitLog("2 unchanged")
	})
	equal(t, "the index of a write to a Secret", indexOf(writes, "/secrets"), -1)
}

func TestGeneratedPasswordsStayWhileAClaimDoes(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.chart("app", "", generatedPassword,
		object("apps/v1", "StatefulSet", "db", `spec: {selector: {matchLabels: {app: db}}, replicas: 0,
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, 
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}`))
	w.sync(0)
	w.apply("somebody", claim("data-db-0"), claim("unrelated"))
	password := w.field("Secret/password", ".data.password")

	chart := w.dir + "/app"
	must(t, os.Rename(chart, w.dir+"/.app"))
	w.sync(3).has(
		"deleted: StatefulSet",
		"Secret $NS/password may hold the password to the data in PersistentVolumeClaim $NS/data-db-0",
	)
	must(t, os.Rename(w.dir+"/.app", chart))
	w.sync(0)
	w.wantField("Secret/password", ".data.password", password)

	w.remove("app")
	w.delete("PersistentVolumeClaim/data-db-0")
	w.awaitGone("PersistentVolumeClaim/data-db-0")
	w.sync(0)
	w.deleted(generatedValuesRef, "Secret/password")
}

func TestACertificateNearItsEndIsGeneratedAgainOnRequest(t *testing.T) {
	w := newWorld(t)
	// Like many charts, this chart reuses the Secret that it finds. A certificate that is valid for zero days expires
	// at once.
	w.chart("app", "", generatedPassword,
		`{{ $kept := lookup "v1" "Secret" .Release.Namespace "tls" }}`+"\n"+templated("Secret", "tls", "data:",
			`  tls.crt: {{ if $kept }}{{ index $kept.data "tls.crt" }}`+
				`{{ else }}{{ (genSelfSignedCert "app" nil nil 0).Cert | b64enc }}{{ end }}`))
	w.sync(0).has("notice: addon app: a certificate that templates/all.yaml has drawn is valid until")
	certificate, password := w.field("Secret/tls", `.data.tls\.crt`), w.field("Secret/password", ".data.password")
	if pem, _ := base64.StdEncoding.DecodeString(certificate); !bytes.Contains(pem, []byte("BEGIN CERTIFICATE")) {
		t.Fatal("no certificate was generated")
	}
	w.writesNothing(func() { w.sync(0) })
	w.channeld(0, "status").has("retry --redraw")

	w.run()
	w.channeld(0, "retry", "app", "--redraw")
	w.eventually("the certificate is another", func() bool {
		return w.field("Secret/tls", `.data.tls\.crt`) != certificate
	})
	w.wantField("Secret/password", ".data.password", password)
}

func indexOf(lines []string, text string) int {
	return slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, text) })
}

func TestAPasswordStaysWithItsOwnerWhenCallsShift(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "",
		`{{ $found := lookup "v1" "Secret" .Release.Namespace "admin" }}`+"\n"+
			templated("Secret", "admin",
				`data: {p: {{ if $found }}{{ $found.data.p }}{{ else }}{{ randAlphaNum 12 | b64enc }}{{ end }} }`),
		"{{ range .Values.users }}\n---\n"+
			templated("Secret", "{{ . }}", "stringData: {p: {{ randAlphaNum 12 | quote }} }")+"{{ end }}",
		templated("ConfigMap", "clock", `data: {at: {{ date "15:04:05.000" "" | quote }} }`))
	passwords := map[string]string{}
	for _, users := range []string{"bob, carol", "alice, bob, carol", "carol", "dave, carol, bob"} {
		w.write("app/values.yaml", "users: ["+users+"]")
		w.sync(0)
		for user := range strings.SplitSeq("admin, "+users, ", ") {
			password := w.field("Secret/"+user, ".data.p")
			equal(t, "the password of "+user, password, cmp.Or(passwords[user], password))
			passwords[user] = password
		}
		different := sets.New(slices.Collect(maps.Values(passwords))...).Len()
		equal(t, "the count of different passwords", different, len(passwords))
		w.writesNothing(func() { w.sync(0) })
	}

	// A password does not depend on the name of its template either.
	must(t, os.Rename(w.dir+"/app/templates/all.yaml", w.dir+"/app/templates/renamed.yaml"))
	w.sync(0)
	w.wantField("Secret/bob", ".data.p", passwords["bob"])
}

func TestARenamedReleaseRotatesNothingThoughKustomizeRenamesItsObjects(t *testing.T) {
	w := newWorld(t)
	w.chart("app/charts/db", "", templated("Secret", "pw", "stringData: {p: {{ randAlpha 12 | quote }} }"))
	release := func(name string) {
		w.write("app/kustomization.yaml", "{namePrefix: p-, helmCharts: [{name: db, releaseName: "+name+"}]}")
	}
	release("db")
	w.sync(0)
	password := w.field("Secret/p-pw", ".data.p")

	release("other")
	w.sync(1).has("give it its old name")
	w.wantField("Secret/p-pw", ".data.p", password)
	w.present("Secret/channeld-draws-db")
	release("db")
	w.sync(0)
	w.wantField("Secret/p-pw", ".data.p", password)

	release("other")
	w.sync(1)
	w.channeld(0, "retry", "app", "--redraw")
	w.sync(0).has("updated: Secret $NS/p-pw")
}

func TestTheDaemonKeepsAPasswordThatWasSetByHandIfTheChartLooksItUp(t *testing.T) {
	w := newWorld(t)
	const found = `(lookup "v1" "Secret" .Release.Namespace "pw")`
	w.chart("app", "",
		templated("Secret", "pw", `data: {p: {{ dig "data" "p" (randAlphaNum 12 | b64enc) `+found+` }} }`))
	w.sync(0)
	d := w.run()
	w.awaitStatus("Ready")
	hash := func() string { return w.get("Secret/pw").GetAnnotations()[manifest.HashAnnotation] }
	before := hash()
	w.patch("kubectl-patch", "Secret/pw", `{"data":{"p":"YnkgaGFuZA=="}}`)
	w.eventually("the chart is applied again", func() bool { return hash() != before })
	d.resync()
	w.wantField("Secret/pw", ".data.p", "YnkgaGFuZA==")
}

func TestAChartThatFeedsOnItsOwnOutputIsNamed(t *testing.T) {
	w := newWorld(t)
	const found = `(lookup "v1" "ConfigMap" .Release.Namespace "count")`
	w.chart("app", "",
		templated("ConfigMap", "count", `data: {count: "{{ add1 (dig "data" "count" "0" `+found+`) }}"}`))
	w.run()
	w.awaitStatus("renders it otherwise each time")
}
