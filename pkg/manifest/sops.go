package manifest

import (
	"bytes"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ciphertext begins each value that SOPS has encrypted.
const ciphertext = "ENC[AES256_GCM,"

// ErrEncrypted is for a manifest that has to be decrypted before it is parsed.
var ErrEncrypted = errors.New("the file is encrypted with SOPS")

// SOPSFormat is the format of an encrypted file, as sops names it.
type SOPSFormat string

// These are the formats that sops supports.
const (
	SOPSYAML   SOPSFormat = "yaml"
	SOPSJSON   SOPSFormat = "json"
	SOPSDotenv SOPSFormat = "dotenv"
	SOPSINI    SOPSFormat = "ini"
	SOPSBinary SOPSFormat = "binary"
)

// These find the checksum that SOPS adds to every file.
var (
	dotenvMAC = regexp.MustCompile(`(?m)^sops_mac=` + regexp.QuoteMeta(ciphertext))
	iniMAC    = regexp.MustCompile(`(?ms)^\[sops\].*^mac\s*=\s*` + regexp.QuoteMeta(ciphertext))
	nestedMAC = regexp.MustCompile(`(?ms)^(sops:|\s*"sops":).*\bmac"?:\s*["']?` + regexp.QuoteMeta(ciphertext))
)

// Encryption returns the format in which a file is encrypted, or "" if it is not encrypted. A manifest that only
// contains an encrypted file as a value does not count as encrypted.
func Encryption(file string, text []byte) SOPSFormat {
	switch {
	case !bytes.Contains(text, []byte(ciphertext)):
		return ""
	case dotenvMAC.Match(text):
		return SOPSDotenv
	case iniMAC.Match(text):
		return SOPSINI
	}
	documents, err := Reader{}.Documents(file, text)
	switch {
	case err != nil && nestedMAC.Match(text):
		// The file is damaged, which sops will report.
		return SOPSYAML
	case !slices.ContainsFunc(documents, isEncrypted):
		return ""
	case bytes.TrimSpace(text)[0] != '{':
		return SOPSYAML
	}
	// sops wraps a binary file in a JSON object that has only the keys data and sops.
	isWrapper := len(documents[0].Content) == 4 && IsCiphertext(ChildText(documents[0], "data"))
	if isWrapper && !strings.EqualFold(path.Ext(file), ".json") {
		return SOPSBinary
	}
	return SOPSJSON
}

// IsCiphertext reports whether a value has been encrypted by SOPS.
func IsCiphertext(value string) bool { return strings.HasPrefix(value, ciphertext) }

func isEncrypted(document *yaml.Node) bool {
	return Child(Child(document, "sops"), "mac") != nil
}
