package fetch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"channeld.io/channeld/internal/source/filetree"
)

// gitObject is a commit, a tag, a tree or a blob.
type gitObject struct {
	kind plumbing.ObjectType
	data []byte
	// tooLarge is set for a blob that has not been read.
	tooLarge bool
}

type gitObjects map[plumbing.Hash]gitObject

func (o gitObjects) find(hash plumbing.Hash) (gitObject, error) {
	object, found := o[hash]
	if !found {
		return object, errIncomplete
	}
	return object, nil
}

// maxPackObjects leaves room for some history beside the largest tree.
const maxPackObjects = 4 * filetree.MaxEntries

// readPack unpacks in memory, and stops before an object would pass the limit on a source.
// go-git's own parser tells an object's size only once it has inflated it.
func readPack(pack io.Reader) (gitObjects, error) {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	switch {
	case err != nil:
		return nil, errNoPack
	case count > maxPackObjects:
		return nil, filetree.ErrSourceTooLarge
	}
	r := packReader{scanner: scanner, objects: gitObjects{}, byOffset: map[int64]gitObject{}, room: filetree.MaxSourceSize}
	for range count {
		if err := r.next(); err != nil {
			return nil, err
		}
	}
	return r.objects, nil
}

type packReader struct {
	scanner  *packfile.Scanner
	objects  gitObjects
	byOffset map[int64]gitObject
	room     int64
}

func (r *packReader) next() error {
	header, err := r.scanner.NextObjectHeader()
	if err != nil {
		return broken(err)
	}
	if err := r.reserve(uint64(header.Length)); err != nil {
		return err
	}
	content := bytes.NewBuffer(make([]byte, 0, header.Length+bytes.MinRead))
	if _, _, err := r.scanner.NextObject(content); err != nil {
		return broken(err)
	}
	object := gitObject{kind: header.Type, data: content.Bytes()}
	if header.Type.IsDelta() {
		object, err = r.patched(header, object.data)
		if err != nil {
			return err
		}
	}
	// An object is known by its content's hash, so a damaged one counts as missing.
	r.objects[plumbing.ComputeHash(object.kind, object.data)], r.byOffset[header.Offset] = object, object
	return nil
}

func (r *packReader) patched(header *packfile.ObjectHeader, delta []byte) (gitObject, error) {
	base, found := r.byOffset[header.OffsetReference]
	if header.Type == plumbing.REFDeltaObject {
		base, found = r.objects[header.Reference]
	}
	if !found {
		return gitObject{}, errIncomplete
	}
	// A delta begins with the sizes of its base and of its result.
	_, skipped := binary.Uvarint(delta)
	size, _ := binary.Uvarint(delta[max(skipped, 0):])
	if err := r.reserve(size); err != nil {
		return gitObject{}, err
	}
	data, err := packfile.PatchDelta(base.data, delta)
	if err != nil {
		return gitObject{}, broken(err)
	}
	return gitObject{kind: base.kind, data: data}, nil
}

func (r *packReader) reserve(size uint64) error {
	if size > uint64(r.room) {
		return filetree.ErrSourceTooLarge
	}
	r.room -= int64(size)
	return nil
}

func broken(err error) error { return fmt.Errorf("the download has broken off: %w", err) }
