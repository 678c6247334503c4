// Package kept stores an addon's objects in Secrets beside the record, so that they can
// be applied again without the source.
package kept

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
)

// partSize leaves room under a Secret's 1 MiB.
const partSize = 900 << 10

// ErrLost is the error for a kept content that is missing or damaged.
var ErrLost = errors.New("missing or damaged")

// Packed is a content as it is stored: gzipped JSON, in parts.
type Packed struct {
	record.Kept
	parts [][]byte
}

// Pack encodes a content for storage. The same content always gives the same bytes.
func Pack(content *Content, id, revision string) Packed {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	// This cannot fail: the manifests have been parsed before, and a write to a buffer always succeeds.
	_ = errors.Join(json.NewEncoder(zipper).Encode(content), zipper.Close())
	parts := slices.Collect(slices.Chunk(packed.Bytes(), partSize))
	return Packed{record.Kept{Content: id, Revision: revision, Digest: digestOf(packed.Bytes()), Parts: len(parts)}, parts}
}

func digestOf(data []byte) string { return manifest.Hash(string(data))[:16] }

func unpack(name record.Kept, data []byte) (*Content, error) {
	if digestOf(data) != name.Digest {
		return nil, ErrLost
	}
	var content Content
	var text io.Reader
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(text).Decode(&content)
	}
	if err != nil {
		return nil, ErrLost
	}
	return &content, nil
}
