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
func withKey(w *world) string {
	w.t.Helper()
	identity, err := age.GenerateX25519Identity()
	must(w.t, err)
	file := filepath.Join(w.t.TempDir(), "key.txt")
	writeFile(w.t, file, identity.String())
	w.env = []string{"SOPS_AGE_KEY_FILE=" + file, "PATH=" + filepath.Dir(sops), "HOME=" + w.t.TempDir()}
	return identity.Recipient().String()
}

// encrypt writes a file of the source, encrypted by the real sops. The file's extension decides the format.
func encrypt(w *world, recipient, file, text string, flags ...string) string {
	w.t.Helper()
	args := []string{"--config", os.DevNull, "encrypt", "--age", recipient, "--filename-override", file}
	command := exec.Command(sops, slices.Concat(args, flags, []string{"/dev/stdin"})...)
	command.Stdin = strings.NewReader(w.expand(text))
	ciphertext := runToEnd(w, command).exits(0).stdout
	w.auditor.Edit(func() { writeFile(w.t, filepath.Join(w.dir, file), ciphertext) })
	return ciphertext
}

var onlyData = []string{"--encrypted-regex", "^(data|stringData)$"}

func wantSecret(w *world, name, key, want string) {
	w.t.Helper()
	w.wantField("Secret/"+name, ".data."+key, base64.StdEncoding.EncodeToString([]byte(want)))
}

func TestEncryptedFilesOfEveryFormAreDecrypted(t *testing.T) {
	w := newWorld(t)
	key := withKey(w)
	const password = marked + "${NOT_A_VARIABLE}$${"
	writeAll := func() {
		encrypt(w, key, "partly.yaml", templated("Secret", "${NAME}", "stringData:", "  a: "+password), onlyData...)
		encrypt(w, key, "wholly.yaml",
			secret("wholly", "stringData: {a: "+marked+"}")+"---\n"+configMap("wholly", "data: {a: "+marked+"}"))
		encrypt(w, key, "json.json", `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "json"},
  "stringData": {"a": "`+marked+`"}}`, onlyData...)
		encrypt(w, key, "built/base/app.env", "A="+password+"\n")
		encrypt(w, key, "built/base/key.bin", marked+"\x00\xff")
		encrypt(w, key, "built/base/app.ini", "[db]\npassword = "+marked+"\n")
		encrypt(w, key, "built/component/patch.yaml", configMap("patched", "data: {a: "+marked+"}"), onlyData...)
		encrypt(w, key, "app/values.yaml", "password: "+password)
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
	windows := encrypt(w, key, "windows.yaml", secret("windows", "stringData: {a: "+marked+"}"), onlyData...)
	writeFile(t, w.dir+"/windows.yaml", "\uFEFF"+strings.ReplaceAll(windows, "\n", "\r\n"))

	w.channeld(0, "validate", w.dir, "-o", "yaml", "--var", "NAME=partly").has("shown: visible").
		lacks("channeld.io/sensitive: '*'")
	w.channeld(1, "diff", w.dir, "--var", "NAME=partly").has("shown: visible")
	first := w.sync(0, "--var", "NAME=partly").lastLine()
	wantSecret(w, "partly", "a", password)
	for _, name := range []string{"wholly", "json", "windows"} {
		wantSecret(w, name, "a", marked)
	}
	generated := w.list("Secret", w.name, "generated")[0].GetName()
	wantSecret(w, generated, "A", password)
	wantSecret(w, generated, "bin", marked+"\x00\xff")
	w.wantField("ConfigMap/patched", ".data.a", marked)
	w.wantField("ConfigMap/chart", ".data.a", base64.StdEncoding.EncodeToString([]byte(password)))

	// Encrypting again makes another revision, and changes no object and no generated name.
	writeAll()
	second := w.sync(0, "--var", "NAME=partly").has(": 8 unchanged").lastLine()
	equal(t, "whether the revision is the same", strings.Fields(first)[3] == strings.Fields(second)[3], false)
}

func TestAFileThatCannotBeDecryptedBreaksOnlyItsAddon(t *testing.T) {
	w := newWorld(t)
	stranger := withKey(w)
	key := withKey(w)
	for _, name := range []string{"foreign", "edited"} {
		encrypt(w, key, name+".yaml", secret(name, "stringData: {a: "+marked+"}"), onlyData...)
	}
	w.sync(0)

	encrypt(w, stranger, "foreign.yaml", secret("foreign", "stringData: {a: other}"), onlyData...)
	edited := encrypt(w, key, "edited.yaml", secret("edited", "type: Opaque", "stringData: {a: other}"), onlyData...)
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
	wantSecret(w, "foreign", "a", marked)
	wantSecret(w, "edited", "a", marked)
}

func TestAnEncryptedFileCannotSendTheVaultTokenElsewhere(t *testing.T) {
	w := newWorld(t)
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
		asked.Store(true)
		rw.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	ciphertext := encrypt(w, withKey(w), "a.yaml", secret("a", "stringData: {a: b}"), onlyData...)
	vault := "sops:\n    hc_vault: [{vault_address: '" + server.URL + "', engine_path: sops, " +
		"key_name: a, created_at: '2020-01-01T00:00:00Z', enc: x}]\n"
	w.write("a.yaml", strings.Replace(ciphertext, "sops:\n", vault, 1))
	withKey(w)
	w.env = append(w.env, "VAULT_TOKEN=token")
	w.channeld(1, "validate", w.dir).has(server.URL)
	equal(t, "whether the server was asked", asked.Load(), false)
	w.env = append(w.env, "VAULT_ADDR="+server.URL)
	w.channeld(1, "validate", w.dir)
	equal(t, "whether the server in VAULT_ADDR was asked", asked.Load(), true)
}

func TestADaemonDecryptsOnlyWhatHasChanged(t *testing.T) {
	w := newWorld(t)
	key, bin := withKey(w), t.TempDir()
	must(t, os.WriteFile(bin+"/sops", []byte("#!/bin/sh\necho >>"+bin+"/calls\nexec "+sops+` "$@"`), 0o700))
	w.env = append(w.env, "PATH="+bin)
	calls := func() int {
		text, err := os.ReadFile(bin + "/calls")
		must(t, err)
		return len(text)
	}
	encrypt(w, key, "plain.yaml", secret("plain", "stringData: {a: "+marked+"}"), onlyData...)
	encrypt(w, key, "built/secret.yaml", secret("built", "stringData: {a: "+marked+"}"), onlyData...)
	w.write("built/kustomization.yaml", "resources: [secret.yaml, config.yaml]")
	w.write("built/config.yaml", configMap("config"))
	d := w.run()
	w.awaitPresent("Secret/plain", "Secret/built")

	w.write("built/config.yaml", configMap("config", "data: {a: b}"))
	w.awaitField("ConfigMap/config", ".data.a", "b")
	d.resync()
	equal(t, "the number of decryptions", calls(), 2)
	encrypt(w, key, "built/secret.yaml", secret("built", "stringData: {a: new}"), onlyData...)
	w.awaitField("Secret/built", ".data.a", "bmV3")
	equal(t, "the number of decryptions", calls(), 3)
}
