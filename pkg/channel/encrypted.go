package channel

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// decryption is the plain text of a file, or why there is none.
type decryption struct {
	plain []byte
	err   error
}

// use is what a file is read for.
type use int

const (
	// asData is a generator's input, or a file that a chart embeds. All of it counts as sensitive.
	asData use = iota
	asManifest
	asValues
)

// decrypted returns the document for a manifest that is encrypted, and any other as it is.
func (l *loader) decrypted(ctx context.Context, file *document) *document {
	if file.ciphertext == nil {
		return file
	}
	return l.follow(ctx, recipe{name: file.name, given: file.hashes.plain, produce: func(r *render) *document {
		d := &document{name: file.name, hashes: file.hashes}
		text, err := r.decrypt(file.name, file.ciphertext, asManifest)
		d.err = err
		if err == nil {
			r.add(d, template{file: file.name, text: text})
		}
		return d
	}})
}

// decrypt returns what a render gets to see of a file, which need not be encrypted.
func (r *render) decrypt(file string, data []byte, use use) ([]byte, error) {
	format, ciphertext := encryptionOf(file, data)
	if format == "" {
		return data, nil
	}
	found := r.runDecrypt(format, ciphertext)
	if found.err != nil {
		return nil, insensitive{fmt.Errorf("%s: %w", file, found.err)}
	}
	r.note(func() { r.sensitive = true })
	protects := r.Variables != nil && substitute.Needed(found.plain) && utf8.Valid(found.plain)
	if !protects && !r.placeholders {
		return found.plain, nil
	}
	edit := func(value string) string {
		if r.placeholders {
			value = manifest.Placeholder(value)
		}
		if protects {
			value = string(substitute.Protect([]byte(value)))
		}
		return value
	}
	switch {
	case format == manifest.SOPSDotenv:
		return envValue.ReplaceAllFunc(found.plain, func(value []byte) []byte { return []byte("=" + edit(string(value[1:]))) }), nil
	case use == asData || format != manifest.SOPSYAML && format != manifest.SOPSJSON:
		return []byte(edit(string(found.plain))), nil
	}
	return valueEditor{edit: edit, flips: r.placeholders, isManifest: use == asManifest}.editFile(file, ciphertext, found.plain)
}

var envValue = regexp.MustCompile(`=.*`)

// encryptionOf also returns the file as sops wrote it, however an editor or git has saved it since.
func encryptionOf(file string, data []byte) (manifest.SOPSFormat, []byte) {
	text, err := manifest.Text(data)
	if err != nil {
		return "", nil
	}
	format := manifest.Encryption(file, text)
	if format == "" {
		return "", nil
	}
	return format, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
}

func (r *render) runDecrypt(format manifest.SOPSFormat, ciphertext []byte) (found decryption) {
	if r.Decrypt == nil {
		return decryption{err: manifest.ErrEncrypted}
	}
	key, known := sha256.Sum256(ciphertext), false
	r.note(func() { found, known = r.inputs.decrypted[key] })
	if !known {
		found, known = r.previous.decrypted[key]
		known = known && found.err == nil
	}
	if !known {
		found.plain, found.err = r.Decrypt(r.ctx, format, ciphertext)
	}
	r.note(func() {
		r.inputs.decrypted[key] = found
		r.transient = r.transient || found.err != nil
	})
	return found
}

// valueEditor changes those values of a decrypted file that were encrypted.
type valueEditor struct {
	edit func(string) string
	// flips changes numbers and booleans too.
	flips bool
	// isManifest spares the fields without which there is no telling what an object is.
	isManifest bool
}

var errOtherShape = errors.New("sops has returned other keys than the file has")

func (e valueEditor) editFile(file string, ciphertext, plain []byte) ([]byte, error) {
	reader := manifest.Reader{}
	encrypted, err := reader.Documents(file, ciphertext)
	if err != nil {
		return nil, err
	}
	decrypted, err := reader.Documents(file, plain)
	if err != nil {
		return nil, err
	}
	if len(decrypted) != len(encrypted) {
		return nil, fmt.Errorf("%s: %w", file, errOtherShape)
	}
	for i, document := range decrypted {
		e.editNode(encrypted[i], document, "")
	}
	return encodeDocuments(decrypted)
}

var identity = regexp.MustCompile(`^(\.items\[\])?\.(apiVersion|kind|metadata\.(name|namespace|annotations\.channeld\.io/.*))$`)

// editNode takes a value that it cannot find in the ciphertext for an encrypted one.
func (e valueEditor) editNode(encrypted, node *yaml.Node, path string) {
	switch node.Kind {
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			e.editNode(manifest.Child(encrypted, pair[0].Value), pair[1], path+"."+pair[0].Value)
		}
	case yaml.SequenceNode:
		for i, item := range node.Content {
			var counterpart *yaml.Node
			if encrypted != nil && len(encrypted.Content) == len(node.Content) {
				counterpart = encrypted.Content[i]
			}
			e.editNode(counterpart, item, path+"[]")
		}
	case yaml.ScalarNode:
		wasEncrypted := encrypted == nil || manifest.IsCiphertext(encrypted.Value)
		if wasEncrypted && (!e.isManifest || !identity.MatchString(path)) {
			e.editScalar(node, path)
		}
	}
}

func (e valueEditor) editScalar(node *yaml.Node, path string) {
	switch {
	case node.Tag == "!!null" || node.Tag != "!!str" && !e.flips:
	case node.Tag == "!!bool":
		node.Value = fmt.Sprint(node.Value != "true")
	case node.Tag == "!!int" || node.Tag == "!!float":
		node.Value = e.edit(node.Value)
	case e.isManifest && strings.HasSuffix(path, ".literals[]"):
		key, value, _ := strings.Cut(node.Value, "=")
		node.Value, node.Style = key+"="+e.edit(value), yaml.DoubleQuotedStyle
	default:
		node.Value, node.Tag, node.Style = e.edit(node.Value), "!!str", yaml.DoubleQuotedStyle
	}
}

func encodeDocuments(documents []*yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	return text.Bytes(), nil
}
