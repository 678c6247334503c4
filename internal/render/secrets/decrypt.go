// Package secrets decrypts files, and keeps sensitive values out of what channeld shows.
//
// channeld cannot follow a value through a template or a kustomization. So a render that has
// used a sensitive value is run a second time, with a placeholder for each such value. Every
// field and every error that differs between the two runs is then treated as sensitive.
package secrets

import (
	"bytes"
	"context"
	"crypto/sha256"
	"sync"

	"channeld.io/channeld/pkg/manifest"
)

// DecryptFunc returns the plain text of a file that SOPS has encrypted.
type DecryptFunc func(ctx context.Context, format manifest.SOPSFormat, ciphertext []byte) ([]byte, error)

// Encrypted is a file that SOPS has encrypted.
type Encrypted struct {
	// Name is the file's name for messages.
	Name   string
	Format manifest.SOPSFormat
	// Ciphertext is the file as sops wrote it, even if an editor or git has changed its line endings.
	Ciphertext []byte
}

// Detect reports whether a file is encrypted.
func Detect(name string, data []byte) (file Encrypted, isEncrypted bool) {
	text, err := manifest.Text(data)
	if err != nil {
		return Encrypted{}, false
	}
	format := manifest.Encryption(name, text)
	if format == "" {
		return Encrypted{}, false
	}
	return Encrypted{name, format, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))}, true
}

// Decryptions holds the files that one render has decrypted, by the digest of their ciphertext.
// The zero value is ready, and a Decryptions is safe for concurrent use.
type Decryptions struct{ results sync.Map }

type decryption struct {
	plain []byte
	err   error
}

// Decrypt returns the plain text of a file. Decrypting can take a request to a key service, so
// it calls decrypt only if neither this render nor the previous render has the answer. A failure
// of the previous render is not reused. previous and decrypt may be nil.
func (d *Decryptions) Decrypt(
	ctx context.Context, decrypt DecryptFunc, file Encrypted, previous *Decryptions,
) ([]byte, error) {
	if decrypt == nil {
		return nil, manifest.ErrEncrypted
	}
	key := sha256.Sum256(file.Ciphertext)
	if result, known := d.get(key); known {
		return result.plain, result.err
	}
	result, known := previous.get(key)
	if !known || result.err != nil {
		result.plain, result.err = decrypt(ctx, file.Format, file.Ciphertext)
	}
	d.results.Store(key, result)
	return result.plain, result.err
}

func (d *Decryptions) get(key [sha256.Size]byte) (result decryption, known bool) {
	if d == nil {
		return decryption{}, false
	}
	stored, _ := d.results.Load(key)
	result, known = stored.(decryption)
	return result, known
}
