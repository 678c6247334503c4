package channel_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

func generator(kind, input, text string) tree {
	return tree{"kustomization.yaml": kind + "Generator: [{name: a, " + input + ": [input]}]", "input": text}
}

func TestAGeneratorNeverTakesCiphertext(t *testing.T) {
	const value = "ENC[AES256_GCM,data:YQ==,type:str]"
	const refused = "source() input: the file is encrypted with SOPS*"
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"dotenv":             {generator("secret", "envs", "a="+value+"\nsops_mac="+value+"\n"), refused},
		"dotenv as a file":   {generator("secret", "files", "a="+value+"\r\nsops_mac="+value+"\r\n"), refused},
		"YAML":               {generator("secret", "files", "a: "+value+"\nsops:\n    mac: "+value+"\n"), refused},
		"JSON or binary":     {generator("secret", "files", `{"data":"`+value+`","sops":{"mac":"`+value+`"}}`), refused},
		"INI":                {generator("secret", "files", "[a]\nb = "+value+"\n[sops]\nmac    = "+value+"\n"), refused},
		"for a ConfigMap":    {generator("configMap", "envs", "a="+value+"\nsops_mac="+value+"\n"), refused},
		"a text that quotes": {generator("configMap", "files", "Values look like "+value+".\n"), "source(a-*"},
	})
}

func TestALineOfASecretsEnvFileIsNeverTakenForAKey(t *testing.T) {
	for text, want := range map[string]string{
		"\uFEFF# note\r\n\r\na=\"hunter2\"\r\nb=\r\n": "source(a-",
		"a=b\nhunter2\n":           "source() input:2: this line is not KEY=VALUE",
		"password: hunter2=\n":     "source() input:1: this line is not KEY=VALUE",
		"a=\"first\nhunter2==\"\n": "source() input:1: a quoted value does not end",
	} {
		got := generator("secret", "envs", text).load(t, channel.Options{})
		if !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestAHookThatIsNeverAppliedGetsANotice(t *testing.T) {
	hook := cm("a, annotations: {helm.sh/hook: pre-delete}")
	const notice = "ConfigMap a is neither applied nor pruned: it is marked helm.sh/hook: pre-delete"
	checkLoads(t, channel.Options{}, map[string]loadCase{
		"in a file": {tree{"a.yaml": hook}, "a(a) a.yaml:1: " + notice},
		"in a kustomization": {
			tree{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": hook},
			"source(a) a.yaml: " + notice,
		},
	})
}

func TestAKustomizationThatReadsThroughALinkIsCached(t *testing.T) {
	top, options := t.TempDir(), channel.Options{Cache: &channel.Cache{}}
	// As with git-sync, each commit is a directory of its own.
	commit := func(name, target, text string) *manifest.Object {
		t.Helper()
		tree{
			"app/kustomization.yaml": "resources: [a.yaml]",
			"app/a.yaml":             "-> files/" + target,
			"app/files/one.yaml":     cm("one"),
			"app/files/two.yaml":     text,
		}.write(t, filepath.Join(top, name))
		c, err := channel.Load(t.Context(), os.DirFS(top), name+"/source", options)
		if err != nil || c.Err() != nil {
			t.Fatal(describe(c, err))
		}
		return c.Addons[0].Objects[0]
	}
	first := commit("1", "one.yaml", cm("two"))
	if commit("2", "one.yaml", cm("unread")) != first {
		t.Error("it was built again with the same inputs")
	}
	if got := commit("3", "two.yaml", cm("two")).Name; got != "two" {
		t.Errorf("after the link has changed, it yields %s", got)
	}
	if got := commit("4", "two.yaml", cm("edited")).Name; got != "edited" {
		t.Errorf("after its target has changed, it yields %s", got)
	}
}
