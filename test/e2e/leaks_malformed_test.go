package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// malformedSecrets have VALUE in the places where a typing mistake would put a secret.
var malformedSecrets = []string{
	"stringData: {password:VALUE}",
	"stringData: {password=VALUE}",
	"stringData: {password VALUE}",
	"stringData: {password: a, VALUE}",
	"stringData: {password:VALUE: x}",
	"stringData:\n  password:VALUE\n  user: a",
	"stringData:\n  password: a\n  'VALUE x': b\n  'VALUE x': c",
	"stringData: VALUE",
	"stringData: [VALUE]",
	"stringData: {a: [VALUE]}",
	"stringData: {a: {VALUE: b}}",
	"stringData: {a: !!int VALUE}",
	"stringData: {a: !!binary VALUE}",
	"stringData: {a: *VALUE}",
	"stringData: {a: \"VALUE}",
	"stringData: {[VALUE]: a}",
	"stringData:\n  a: b\n VALUE: c",
	"data: {a: VALUE}",
	"data: {a:VALUE}",
	"stringdata: {a: VALUE}",
	"spec: {a: VALUE}",
	"password:VALUE: a",
	"immutable: VALUE",
}

// malformedEnvFiles feed a secretGenerator.
var malformedEnvFiles = []string{
	"PASSWORD: VALUE",
	"KEY=\"first\nVALUE\nlast\"",
	"KEY=-----BEGIN\nVALUE==\n-----END",
	"export PASSWORD VALUE",
	"VALUE",
	"TOKEN=\n" + markedBase64 + "ZDE=",
	"TOKEN=first\n" + markedBase64 + "ZA==",
	"PASSWORD=VALUE\xff\xfe",
	"PASSWORD=VALUE\nPASSWORD=VALUE",
}

var malformedKustomizations = []string{
	"secretGenerator: [{name: NAME, literals: [VALUE]}]",
	"secretGenerator: [{name: NAME, literals: ['password: VALUE']}]",
	"secretGenerator: [{name: NAME, literals: [{password: VALUE}]}]",
	"secretGenerator: [{name: NAME, literals: [a=VALUE, a=VALUE]}]",
	"secretGenerator: [{name: NAME, files: [a=VALUE]}]",
	"secretGenerator: [{name: NAME, literals: [a=VALUE], behavior: merge}]",
	`resources: [objects.yaml]
replacements: [{source: {kind: Secret, fieldPath: stringData.url, options: {delimiter: '@', index: 1}},
  targets: [{select: {kind: Secret}, fieldPaths: [type]}]}]`,
	`resources: [objects.yaml]
patches: [{target: {kind: Secret}, patch: '[{op: test, path: /stringData/url, value: VALUE-not}]'}]`,
	"resources: [objects.yaml]\npatches: [{patch: '{kind: Secret, stringData: {url: VALUE}}'}]",
	"resources: [objects.yaml, objects.yaml]",
	"secretGenerator: [{name: NAME, literals: [password=a,VALUE=]}]",
}

func TestNoMalformedSecretShowsItsValueAnywhere(t *testing.T) {
	w := newWorld(t)
	write := func(file, name, text string) {
		w.write(file, strings.NewReplacer("VALUE", marked, "NAME", name).Replace(text))
	}
	for i, body := range malformedSecrets {
		name := fmt.Sprint("secret", i)
		write(name+".yaml", name, secret(name, body))
		write(name+"-built/secret.yaml", name, secret(name+"-built", body))
		w.write(name+"-built/kustomization.yaml", "resources: [secret.yaml]")
	}
	for i, text := range malformedEnvFiles {
		name := fmt.Sprint("env", i)
		write(name+"/app.env", name, text)
		write(name+"/kustomization.yaml", name, "secretGenerator: [{name: NAME, envs: [app.env]}]")
	}
	for i, text := range malformedKustomizations {
		name := fmt.Sprint("kustomization", i)
		write(name+"/kustomization.yaml", name, text)
		write(name+"/objects.yaml", name, secret(name, "stringData: {url: VALUE}"))
	}
	// Every command's output, and the daemon's log, are searched for the value.
	w.channeld(1, "validate", w.dir, "-o", "yaml")
	w.channeld(2, "diff", w.dir, "-v", "10")
	w.channeld(2, "diff", w.dir, "--read-only")
	w.sync(1, "-v", "10").has("secret0.yaml", "env0", "kustomization6")
	d := w.run("-v", "10")
	d.awaitLog(passFinished)
	d.get("/metrics").keepsSecrets()
	w.channeld(0, "status", "-o", "yaml")
	eventsOf(w).has("Failed").keepsSecrets()
	output{w: w, text: w.field(recordRef, "")}.has("secret0").keepsSecrets()
}

func TestCopiesOfASecretAndMisspeltSecretsAreMasked(t *testing.T) {
	w := newWorld(t)
	original := `'{"stringData":{"a":"` + marked + `"}}'`
	copied := ", annotations: {kapp.k14s.io/original: " + original + ", example.com/backup: " + marked + "}"
	w.write("a.yaml",
		secret("copied"+copied, "stringData: {a: "+marked+"}"),
		object("v1", "secret", "misspelt", "stringData: {a: "+marked+"}"),
	)
	w.try("validate", w.dir, "-o", "yaml").has("misspelt")
	w.try("diff", w.dir).has("copied")
	w.try("diff", w.dir, "--read-only").has("copied")
}
