package filetree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/manifest"
)

// IsArchive reports whether data begins as a .tar.gz does.
func IsArchive(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0x1f, 0x8b})
}

// FromArchive returns the tree in a .tar.gz, without the folder that may wrap all of its entries.
func FromArchive(data []byte) (*Tree, error) {
	entries, err := Unpack(data)
	if err != nil {
		return nil, err
	}
	return New(Unwrap(entries))
}

// Unpack returns the entries of a .tar.gz, within the limits on a source.
func Unpack(data []byte) (entries []Entry, err error) {
	// The first pass keeps nothing, so a decompression bomb is refused before it takes any memory.
	if err := eachEntry(data, func(string, *tar.Header, io.Reader) error { return nil }); err != nil {
		return nil, err
	}
	index := map[string]int{}
	err = eachEntry(data, func(name string, header *tar.Header, content io.Reader) (err error) {
		entry := Entry{Type: header.FileInfo().Mode().Type()}
		switch header.Typeflag {
		case tar.TypeSymlink:
			entry.Data = []byte(header.Linkname)
		case tar.TypeLink:
			at, found := index[path.Clean(header.Linkname)]
			if !found {
				return fmt.Errorf("entry %q is a hard link to nothing", header.Name)
			}
			entry = entries[at]
		default:
			entry.Data, err = ReadLimited(content, header.Size)
		}
		entry.Name, index[name] = name, len(entries)
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

// Unwrap removes the top folder from the names if one folder holds all entries, as in a chart
// archive or a download from GitHub. An archive that was made of "." is returned unchanged.
func Unwrap(entries []Entry) []Entry {
	tops, loose := sets.New[string](), false
	for _, entry := range entries {
		// macOS adds a file ._NAME beside each NAME, which must not count as a second top entry.
		if top, _, nested := strings.Cut(entry.Name, "/"); !strings.HasPrefix(top, "._") {
			tops.Insert(top)
			loose = loose || !nested && !entry.Type.IsDir()
		}
	}
	only, _ := tops.PopAny()
	if loose || tops.Len() > 0 || only == "." {
		return entries
	}
	var inside []Entry
	for _, entry := range entries {
		if name, isInside := strings.CutPrefix(entry.Name, only+"/"); isInside {
			entry.Name = name
			inside = append(inside, entry)
		}
	}
	return inside
}

// eachEntry visits the entries of an archive, within the limits.
func eachEntry(data []byte, visit func(name string, header *tar.Header, content io.Reader) error) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("damaged archive: %w", err)
	}
	limited := &io.LimitedReader{R: unzipped, N: MaxSourceSize}
	entries := tar.NewReader(limited)
	for count, size := 0, int64(0); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// A tar file that is cut between two entries looks complete. Only gzip's checksum shows the cut.
			_, err = io.Copy(io.Discard, limited)
		}
		switch {
		case limited.N <= 0:
			return ErrSourceTooLarge
		case err != nil:
			return fmt.Errorf("damaged archive: %w", err)
		case header == nil:
			return nil
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		name := path.Clean(header.Name)
		count, size = count+1, size+header.Size
		switch {
		case !fs.ValidPath(name) || len(name) > maxNameLength:
			return fmt.Errorf("entry %.200q lies outside the archive's tree", header.Name)
		case header.Size > manifest.MaxFileSize:
			return fmt.Errorf("entry %q: %w", header.Name, ErrFileTooLarge)
		case size > MaxSourceSize:
			return ErrSourceTooLarge
		case count > MaxEntries:
			return ErrTooManyEntries
		}
		if err := visit(name, header, entries); err != nil {
			return err
		}
	}
}
