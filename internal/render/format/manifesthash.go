package format

import (
	"fmt"
	"regexp"
	"strings"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/pkg/channel/spec"
)

var sha256Hex = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// isSHA256 reports whether a manifestHash can be checked. Any other manifestHash is only a label.
func isSHA256(manifestHash string) bool {
	return sha256Hex.MatchString(manifestHash) || strings.HasPrefix(strings.ToLower(manifestHash), render.SHA256Prefix)
}

// hashVerifier returns plain.Download.Verify for an entry. isRelative is set if the manifest is
// published together with the channel file.
func hashVerifier(manifestHash string, isRelative bool) func(render.Hashes) error {
	if !isSHA256(manifestHash) {
		return nil
	}
	advice := "if the file that is served now is the one you want, put that in the entry"
	if isRelative {
		advice = "is the channel half published?"
	}
	return func(hashes render.Hashes) error {
		if hashes.Match(manifestHash) {
			return nil
		}
		return fmt.Errorf("its SHA-256 is %s, not the entry's manifestHash: %s", hashes.Plain, advice)
	}
}

// withHashes replaces an entry's manifestHash by the hash that kOps would compute for the entry's one file.
func withHashes(k spec.KOps, file render.Hashes) *spec.KOps {
	declared := k.ManifestHash
	// If the entry's hash has another format, kOps compares only that text, so it must stay.
	if declared != "" && !sha256Hex.MatchString(declared) {
		return &k
	}
	k.ManifestHash = file.Trimmed
	if declared == "" || file.Match(declared) {
		k.DeclaredHash = &declared
	}
	return &k
}
