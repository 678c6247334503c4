// Package pack reads git's pack files into memory, within the limits on a source, and decodes the objects in them.
package pack

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"channeld.io/channeld/internal/source/filetree"
)

var (
	// ErrMissing means that the server has sent no pack.
	ErrMissing = errors.New("the server has sent nothing for it")
	// ErrIncomplete means that a pack lacks an object that is needed.
	ErrIncomplete = errors.New("the server has not sent all of the commit")
)

// Objects holds git objects by their hashes.
type Objects map[plumbing.Hash]Object

// Find returns ErrIncomplete if there is no object with the hash.
func (o Objects) Find(hash plumbing.Hash) (Object, error) {
	object, found := o[hash]
	if !found {
		return object, ErrIncomplete
	}
	return object, nil
}

// maxObjects leaves room for some history in addition to the largest legal tree.
const maxObjects = 4 * filetree.MaxEntries

// Read unpacks a pack in memory. It stops before it inflates an object that would exceed the limit on a source.
// go-git's own parser cannot do that, because it reports an object's size only after inflating the object.
func Read(pack io.Reader) (Objects, error) {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	switch {
	case err != nil:
		return nil, ErrMissing
	case count > maxObjects:
		return nil, filetree.ErrSourceTooLarge
	}
	r := reader{scanner: scanner, objects: Objects{}, byOffset: map[int64]Object{}, room: filetree.MaxSourceSize}
	for range count {
		if err := r.next(); err != nil {
			return nil, err
		}
	}
	return r.objects, nil
}

type reader struct {
	scanner  *packfile.Scanner
	objects  Objects
	byOffset map[int64]Object
	room     int64
}

func (r *reader) next() error {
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
	object := Object{Type: header.Type, Data: content.Bytes()}
	if header.Type.IsDelta() {
		object, err = r.patched(header, object.Data)
		if err != nil {
			return err
		}
	}
	// The hash is computed from the content, so a damaged object counts as missing.
	r.objects[plumbing.ComputeHash(object.Type, object.Data)], r.byOffset[header.Offset] = object, object
	return nil
}

func (r *reader) patched(header *packfile.ObjectHeader, delta []byte) (Object, error) {
	base, found := r.byOffset[header.OffsetReference]
	if header.Type == plumbing.REFDeltaObject {
		base, found = r.objects[header.Reference]
	}
	if !found {
		return Object{}, ErrIncomplete
	}
	// A delta begins with the sizes of its base and of its result.
	_, skipped := binary.Uvarint(delta)
	size, _ := binary.Uvarint(delta[max(skipped, 0):])
	if err := r.reserve(size); err != nil {
		return Object{}, err
	}
	data, err := packfile.PatchDelta(base.Data, delta)
	if err != nil {
		return Object{}, broken(err)
	}
	return Object{Type: base.Type, Data: data}, nil
}

func (r *reader) reserve(size uint64) error {
	if size > uint64(r.room) {
		return filetree.ErrSourceTooLarge
	}
	r.room -= int64(size)
	return nil
}

func broken(err error) error { return fmt.Errorf("the download has broken off: %w", err) }
