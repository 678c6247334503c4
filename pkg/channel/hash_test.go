package channel_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

func TestAManifestHashIsCheckedInEachSpellingOfASHA256(t *testing.T) {
	text := cm("a") + "\n"
	served := map[string]string{"https://example.invalid/x/a.yaml": text, "https://vendor.invalid/a.yaml": text}
	plain := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	trimmed := fmt.Sprintf("%x", sha256.Sum256([]byte(cm("a"))))
	wrong := strings.Repeat("a", 64)
	const accepted = "platform(a)"
	for name, test := range map[string]struct{ manifest, hash, want string }{
		"as sha256sum prints it": {"a.yaml", plain, accepted},
		"as kOps computes it":    {"a.yaml", trimmed, accepted},
		"with a prefix":          {"a.yaml", "sha256:" + plain, accepted},
		"in capitals":            {"a.yaml", strings.ToUpper("sha256:" + trimmed), accepted},
		"wrong, with a prefix": {
			"a.yaml",
			"sha256:" + wrong,
			"its SHA-256 is " + plain + ", not the entry's manifestHash: is the channel half published?",
		},
		"cut short": {"a.yaml", "sha256:" + plain[:12], "half published?"},
		"wrong, for a vendor": {
			"https://vendor.invalid/a.yaml",
			wrong,
			"manifestHash: if the file that is served now is the one you want, put that in the entry",
		},
	} {
		t.Run(name, func(t *testing.T) {
			entry := fmt.Sprintf("manifest: %q, manifestHash: %q", test.manifest, test.hash)
			got := loadURL(t.Context(), []byte(addons(entry)), served)
			if !strings.HasSuffix(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}
