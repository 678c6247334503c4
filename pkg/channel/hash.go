package channel

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"channeld.io/channeld/pkg/channel/spec"
)

const sha256Prefix = "sha256:"

var sha256Hex = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)

// hashes are the SHA-256 sums by which a manifestHash may name a file.
type hashes struct {
	// plain is what sha256sum prints.
	plain string
	// trimmed is what kOps computes: it leaves out the white space around the text.
	trimmed string
}

func hashesOf(data []byte, plain digest) hashes {
	trimmed := sha256.Sum256(bytes.TrimSpace(data))
	return hashes{plain: hex.EncodeToString(plain[:]), trimmed: hex.EncodeToString(trimmed[:])}
}

func (h hashes) match(manifestHash string) bool {
	sum := strings.TrimPrefix(strings.ToLower(manifestHash), sha256Prefix)
	return sum == h.plain || sum == h.trimmed
}

// isSHA256 tells a manifestHash that can be checked from one that is only a label.
func isSHA256(manifestHash string) bool {
	return sha256Hex.MatchString(manifestHash) || strings.HasPrefix(strings.ToLower(manifestHash), sha256Prefix)
}

// pin is what an entry says of a manifest that it names by URL.
type pin struct {
	manifestHash string
	// relative is set if the manifest is published with the channel file.
	relative bool
}

// check returns the document, marked if nothing vouches for it, or else why it is refused.
func (p pin) check(d *document) *document {
	if !isSHA256(p.manifestHash) {
		unpinned := *d
		unpinned.unpinned = true
		return &unpinned
	}
	if d.hashes.match(p.manifestHash) {
		return d
	}
	advice := "if the file that is served now is the one you want, put that in the entry"
	if p.relative {
		advice = "is the channel half published?"
	}
	return failed(d.name, fmt.Errorf("its SHA-256 is %s, not the entry's manifestHash: %s", d.hashes.plain, advice))
}

// noteHashes replaces the entry's manifestHash by what is known of its one file.
func noteHashes(k *spec.KOps, file hashes) {
	declared := k.ManifestHash
	// A hash in another format than ours is all that kOps will compare.
	if declared != "" && !sha256Hex.MatchString(declared) {
		return
	}
	k.ManifestHash = file.trimmed
	if declared == "" || file.match(declared) {
		k.DeclaredHash = &declared
	}
}
