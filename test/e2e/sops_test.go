package e2e

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"
)

// withKey gives the world's commands the sops program and a new age key. It returns the key's recipient.
func (w *world) withKey() string {
	w.Helper()
	identity, err := age.GenerateX25519Identity()
	must(w, err)
	file := filepath.Join(w.TempDir(), "key.txt")
	writeFile(w, file, identity.String())
	w.env = []string{"SOPS_AGE_KEY_FILE=" + file, "PATH=" + filepath.Dir(sops), "HOME=" + w.TempDir()}
	return identity.Recipient().String()
}

// encrypt writes a file of the source, encrypted by the real sops. The file's extension decides the format.
func (w *world) encrypt(recipient, file, text string, flags ...string) string {
	w.Helper()
	args := []string{"--config", os.DevNull, "encrypt", "--age", recipient, "--filename-override", file}
	command := exec.Command(sops, slices.Concat(args, flags, []string{"/dev/stdin"})...)
	command.Stdin = strings.NewReader(w.expand(text))
	ciphertext := w.execute(command).exits(0).stdout
	w.auditor.Edit(func() { writeFile(w, filepath.Join(w.dir, file), ciphertext) })
	return ciphertext
}

var onlyData = []string{"--encrypted-regex", "^(data|stringData)$"}

func (w *world) wantSecret(name, key, want string) {
	w.Helper()
	w.wantField("Secret/"+name, ".data."+key, base64.StdEncoding.EncodeToString([]byte(want)))
}

func TestEncryptedFilesOfEveryFormAreDecrypted(t *testing.T) {
	w := newWorld(t)
	key := w.withKey()
	const password = marked + "${NOT_A_VARIABLE}$${"
	writeAll := func() {
		w.encrypt(key, "partly.yaml", templated("Secret", "${NAME}", "stringData:", "  a: "+password), onlyData...)
		w.encrypt(key, "wholly.yaml",
			secret("wholly", "stringData: {a: "+marked+"}")+"---\n"+configMap("wholly", "data: {a: "+marked+"}"))
		w.encrypt(key, "json.json", `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "json"},
  "stringData": {"a": "`+marked+`"}}`, onlyData...)
		w.encrypt(key, "built/base/app.env", "A="+password+"\n")
		w.encrypt(key, "built/base/key.bin", marked+"\x00\xff")
		w.encrypt(key, "built/base/app.ini", "[db]\npassword = "+marked+"\n")
		w.encrypt(key, "built/component/patch.yaml", configMap("patched", "data: {a: "+marked+"}"), onlyData...)
		w.encrypt(key, "app/values.yaml", "password: "+password)
	}
	writeAll()
	w.write("built/kustomization.yaml", "resources: [base]\ncomponents: [component]")
	w.write("built/base/kustomization.yaml", `resources: [patched.yaml]
secretGenerator: [{name: generated, envs: [app.env], files: [bin=key.bin, ini=app.ini],
  options: {labels: {generated: 'yes'}}}]`)
	w.write("built/base/patched.yaml", configMap("patched", "data: {shown: visible}"))
	w.write("built/component/kustomization.yaml", `apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches: [{path: patch.yaml}]`)
	w.chart("app", "", templated("ConfigMap", "chart", "data:", "  a: {{ .Values.password | b64enc }}"))
	windows := w.encrypt(key, "windows.yaml", secret("windows", "stringData: {a: "+marked+"}"), onlyData...)
	writeFile(t, w.dir+"/windows.yaml", "\uFEFF"+strings.ReplaceAll(windows, "\n", "\r\n"))

	w.channeld(0, "validate", w.dir, "-o", "yaml", "--var", "NAME=partly").has("shown: visible").
		lacks("channeld.io/sensitive: '*'")
	w.channeld(1, "diff", w.dir, "--var", "NAME=partly").has("shown: visible")
	first := w.sync(0, "--var", "NAME=partly").lastLine()
	w.wantSecret("partly", "a", password)
	for _, name := range []string{"wholly", "json", "windows"} {
		w.wantSecret(name, "a", marked)
	}
	generated := w.list("Secret", w.name, "generated")[0].GetName()
	w.wantSecret(generated, "A", password)
	w.wantSecret(generated, "bin", marked+"\x00\xff")
	w.wantField("ConfigMap/patched", ".data.a", marked)
	w.wantField("ConfigMap/chart", ".data.a", base64.StdEncoding.EncodeToString([]byte(password)))

	// Encrypting again makes another revision, and changes no object and no generated name.
	writeAll()
	second := w.sync(0, "--var", "NAME=partly").has(": 8 unchanged").lastLine()
	equal(t, "whether the revision is the same", strings.Fields(first)[3] == strings.Fields(second)[3], false)
}

func TestAFileThatCannotBeDecryptedBreaksOnlyItsAddon(t *testing.T) {
	w := newWorld(t)
	stranger := w.withKey()
	key := w.withKey()
	for _, name := range []string{"foreign", "edited"} {
		w.encrypt(key, name+".yaml", secret(name, "stringData: {a: "+marked+"}"), onlyData...)
	}
	w.sync(0)

	w.encrypt(stranger, "foreign.yaml", secret("foreign", "stringData: {a: other}"), onlyData...)
	edited := w.encrypt(key, "edited.yaml", secret("edited", "type: Opaque", "stringData: {a: other}"), onlyData...)
	w.write("edited.yaml", strings.Replace(edited, "Opaque", "Changed", 1))
	w.write("other.yaml", anchor)
	w.sync(1).has(
		"foreign.yaml: sops has no key for it: it is encrypted for "+stranger,
		"edited.yaml: it has been edited",
		"--ignore-mac",
		"1 created",
	)
	w.env = []string{"PATH=" + t.TempDir()}
	w.sync(1).has("foreign.yaml: it is encrypted with SOPS, and the sops program is not in PATH")
	w.wantSecret("foreign", "a", marked)
	w.wantSecret("edited", "a", marked)
}

func TestAnEncryptedFileCannotSendTheVaultTokenElsewhere(t *testing.T) {
	w := newWorld(t)
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		asked.Store(true)
		rw.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	ciphertext := w.encrypt(w.withKey(), "a.yaml", secret("a", "stringData: {a: b}"), onlyData...)
	vault := "sops:\n    hc_vault: [{vault_address: '" + server.URL + "', engine_path: sops, " +
		"key_name: a, created_at: '2020-01-01T00:00:00Z', enc: x}]\n"
	w.write("a.yaml", strings.Replace(ciphertext, "sops:\n", vault, 1))
	w.withKey()
	w.env = append(w.env, "VAULT_TOKEN=token")
	w.channeld(1, "validate", w.dir).has(server.URL)
	equal(t, "whether the server was asked", asked.Load(), false)
	w.env = append(w.env, "VAULT_ADDR="+server.URL)
	w.channeld(1, "validate", w.dir)
	equal(t, "whether the server in VAULT_ADDR was asked", asked.Load(), true)
}

func TestADaemonDecryptsOnlyWhatHasChanged(t *testing.T) {
	w := newWorld(t)
	key, bin := w.withKey(), t.TempDir()
	must(t, os.WriteFile(bin+"/sops", []byte("#!/bin/sh\necho >>"+bin+"/calls\nexec "+sops+` "$@"`), 0o700))
	w.env = append(w.env, "PATH="+bin)
	calls := func() int {
		text, err := os.ReadFile(bin + "/calls")
		must(t, err)
		return len(text)
	}
	w.encrypt(key, "plain.yaml", secret("plain", "stringData: {a: "+marked+"}"), onlyData...)
	w.encrypt(key, "built/secret.yaml", secret("built", "stringData: {a: "+marked+"}"), onlyData...)
	w.write("built/kustomization.yaml", "resources: [secret.yaml, config.yaml]")
	w.write("built/config.yaml", configMap("config"))
	d := w.run()
	w.awaitPresent("Secret/plain", "Secret/built")

	w.write("built/config.yaml", configMap("config", "data: {a: b}"))
	w.awaitField("ConfigMap/config", ".data.a", "b")
	d.resync()
	equal(t, "the number of decryptions", calls(), 2)
	w.encrypt(key, "built/secret.yaml", secret("built", "stringData: {a: new}"), onlyData...)
	w.awaitField("Secret/built", ".data.a", "bmV3")
	equal(t, "the number of decryptions", calls(), 3)
}
