package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"testing"
)

func TestVariablesGoIntoParsedValues(t *testing.T) {
	w := newWorld(t)
	w.write("kinds.yaml", widgets)
	w.write("plain.yaml",
		templated("ConfigMap", "text", "data:",
			"  zone: ${ZONE}",
			"  count: ${COUNT}",
			"  odd: ${ODD}",
			"  default: ${UNSET:=fallback}",
			`  script: 'echo $$ $${HOME} \n $1'`),
		deployment("web", `replicas: "${COUNT}",`, ""),
		widget("a", "spec:", "  size: '${COUNT}'", "  colour: ${COUNT}"),
		configMap("dashboard, annotations: {channeld.io/substitute: disabled}", "data: {query: '${datasource}'}"))
	w.write("built/kustomization.yaml", `resources: [widget.yaml]
secretGenerator: [{name: generated, literals: ['url=https://${ZONE}/'], options: {disableNameSuffixHash: true}}]`)
	w.write("built/widget.yaml", widget("b", "spec:", "  size: ${COUNT}", `  colour: "${COUNT}"`))
	w.write("literal/kustomization.yaml", `metadata: {annotations: {channeld.io/substitute: disabled}}
configMapGenerator: [{name: script, literals: ['a=${HOME}'], options: {disableNameSuffixHash: true}}]`)
	w.chart("app", "", templated("ConfigMap", "chart", "data:",
		"  own: ${HOME}",
		"  value: {{ .Values.zone | quote }}",
		"  type: {{ kindOf .Values.count }}"))
	w.write("app/values.yaml", "zone: ${ZONE}\ncount: ${COUNT}")
	const odd = "*a: b\n  c: \"d\"\n"
	flags := []string{"--var", "ZONE=004", "--var", "COUNT=3", "--var", "ODD=" + odd}

	w.channeld(0, append([]string{"validate", w.dir}, flags...)...)
	w.sync(0, flags...)
	w.wantField("ConfigMap/text", ".data", `{"count":"3","default":"fallback","odd":"*a: b\n  c: \"d\"\n",`+
		`"script":"echo $$ ${HOME} \\n $1","zone":"004"}`)
	w.wantField("Deployment/web", ".spec.replicas", "3")
	w.wantField(widgetRef("a"), ".spec", `{"colour":"3","size":3}`)
	w.wantField(widgetRef("b"), ".spec", `{"colour":"3","size":3}`)
	w.wantField("ConfigMap/dashboard", ".data.query", "${datasource}")
	w.wantField("ConfigMap/script", ".data.a", "${HOME}")
	w.wantField("Secret/generated", ".data.url", base64.StdEncoding.EncodeToString([]byte("https://004/")))
	w.wantField("ConfigMap/chart", ".data", `{"own":"${HOME}","type":"float64","value":"004"}`)
	w.writesNothing(func() { w.sync(0, flags...) })

	w.write("other.yaml", anchor)
	w.sync(1, flags[2:]...).has("plain.yaml:6: variable ZONE is not set", "$${", "channeld.io/substitute: disabled",
		"created: ConfigMap $NS/anchor").lacks("deleted")
	w.writesNothing(func() { w.sync(1).has("was last synced with --var COUNT=…", "--no-vars") })
}

func TestADaemonFollowsWhereItsVariablesComeFrom(t *testing.T) {
	w := newWorld(t)
	w.write("keep.yaml", anchor)
	w.write("app.yaml", templated("ConfigMap", "app", "data:", "  a: ${A}", "  b: ${B}", "  c: ${C}"))
	file := filepath.Join(t.TempDir(), "cluster.env")
	writeFile(t, file, "# this cluster\r\nA=file\r\nexport B='file'\r\n")
	w.runBriskly("--vars-from", file, "--vars-from", "configmap/$NS/settings", "--var", "C=flag")
	w.awaitStatus("variables come from configmap/$NS/settings: it is neither in the source nor in the cluster")
	w.present("ConfigMap/anchor")

	w.apply("somebody", configMap("settings", "data: {B: cluster, C: cluster}"))
	w.awaitField("ConfigMap/app", ".data", `{"a":"file","b":"cluster","c":"flag"}`)
	w.apply("somebody", configMap("settings", "data: {B: edited}"))
	w.awaitField("ConfigMap/app", ".data.b", "edited")
	writeFile(t, file, "A: yaml")
	w.awaitField("ConfigMap/app", ".data.a", "yaml")
}

func TestVariablesAreReadFromTheSourceIfItDeclaresThem(t *testing.T) {
	w := newWorld(t)
	w.chart("charts/greeter", "", greeter)
	w.write("kustomization.yaml", `resources: [settings.yaml, app.yaml]
helmCharts: [{name: greeter, releaseName: greeter, valuesInline: {word: '${WORD}'}}]`)
	w.write("app.yaml", configMap("app", "data: {word: '${WORD}'}"))
	for _, word := range []string{"first", "second"} {
		w.write("settings.yaml", configMap("settings", "data: {WORD: "+word+"}"))
		w.channeld(0, "validate", w.dir, "--vars-from", "configmap/$NS/settings", "-o", "yaml").has("word: " + word)
		w.sync(0, "--vars-from", "configmap/$NS/settings")
		w.wantField("ConfigMap/app", ".data.word", word)
		w.wantField("ConfigMap/greeter", ".data.word", word)
	}
}

// Every command's output is searched for the marked value; these tests also look for what is made of it.
func TestASensitiveValueIsMaskedWhereverItEndsUp(t *testing.T) {
	w := newWorld(t)
	w.apply("somebody", secret("settings", "stringData: {TOKEN: "+marked+"}"))
	w.write("plain.yaml", configMap("plain", "data: {url: 'https://${TOKEN}@host', shown: visible}"))
	w.chart("app", "", templated("ConfigMap", "chart", "data:",
		"  sum: {{ .Values.token | sha256sum }}",
		`  found: {{ (lookup "v1" "Secret" .Release.Namespace "settings").data.TOKEN }}`))
	w.write("app/values.yaml", "token: ${TOKEN}")
	w.write("copy/secret.yaml", secret("copied", "stringData: {a: "+marked+"}"), configMap("copy", "data: {a: b}"))
	w.write("copy/kustomization.yaml", `resources: [secret.yaml]
replacements: [{source: {kind: Secret, fieldPath: stringData.a},
  targets: [{select: {kind: ConfigMap}, fieldPaths: [data.a]}]}]`)
	from := []string{"--vars-from", "secret/$NS/settings"}
	diff := func(code int) output { return w.channeld(code, append([]string{"diff", w.dir}, from...)...) }
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(marked)))
	diff(1).has("url: '***'", "shown: visible", "sum: '***'").lacks(sum)
	w.sync(0, from...)
	w.wantField("ConfigMap/chart", ".data.sum", sum)
	w.wantField("ConfigMap/copy", ".data.a", marked)

	// The old value is masked too, though nothing in the source is sensitive any more.
	w.write("plain.yaml", configMap("plain", "data: {url: public, shown: changed}"))
	diff(1).has("-  url: '*** (before)'", "+  shown: changed")

	w.write("plain.yaml", configMap("plain"), service("refused", "ports: [{port: 80, name: '${TOKEN}-'}]"))
	w.chart("app", "", `{{ fail (printf "%s is wrong" .Values.token) }}`)
	w.sync(1, from...).has(
		"app/templates/all.yaml:1: this fails, in words that may quote a sensitive value",
		"spec.ports[0].name is invalid",
	)
	eventsOf(w).has("Failed").keepsSecrets()
	output{w: w, text: w.field(recordRef, "")}.keepsSecrets()
}

func TestAnObjectThatIsInvalidForLackOfVariablesSaysSo(t *testing.T) {
	w := newWorld(t)
	w.write("a.yaml", deployment("web", "replicas: '${COUNT:=1}',", ""))
	w.sync(1).has("variables are off", "--vars-from")
	w.sync(1, "--var", "COUNT=many").lacks("variables are off")
	w.sync(0, "--var", "COUNT=2")
}
