package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// SHA256Prefix may come before the digits of a hash.
const SHA256Prefix = "sha256:"

// Hashes are the SHA-256 sums by which a source may name the content of a file.
type Hashes struct {
	// Plain is the sum that sha256sum prints.
	Plain string
	// Trimmed is the sum that kOps computes, which leaves out the white space around the text.
	Trimmed string
}

// HashesOf returns the sums of a file's content.
func HashesOf(data []byte) Hashes { return hashesWith(data, sha256.Sum256(data)) }

// hashesWith is HashesOf for a caller that already has the plain sum.
func hashesWith(data []byte, plain [sha256.Size]byte) Hashes {
	trimmed := sha256.Sum256(bytes.TrimSpace(data))
	return Hashes{Plain: hex.EncodeToString(plain[:]), Trimmed: hex.EncodeToString(trimmed[:])}
}

// Match reports whether a hash is one of the two sums, in any letter case, with or without SHA256Prefix.
func (h Hashes) Match(hash string) bool {
	sum := strings.TrimPrefix(strings.ToLower(hash), SHA256Prefix)
	return sum == h.Plain || sum == h.Trimmed
}
