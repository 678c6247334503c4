package fetch

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"os"
	"path/filepath"
	"time"

	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/manifest"
)

// unusedFor is how long a file stays in the cache after its last use.
const unusedFor = 30 * 24 * time.Hour

// DiskCache is a directory with one file for each address. The cache only saves downloads, so any failure to read
// or write a file is ignored. The empty DiskCache keeps nothing.
type DiskCache string

// UserDiskCache returns the cache in the user's cache directory.
func UserDiskCache() DiskCache {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return DiskCache(filepath.Join(dir, "channeld", "remote-1"))
}

// storedSnapshot is the content of a cache file. The file begins with the SHA-256 of the encoded content.
type storedSnapshot struct {
	Revision, Advertised string
	Ancestors            []string
	Data                 []byte
	Entries              []filetree.Entry
}

func (d DiskCache) file(a address.Address) string {
	return filepath.Join(string(d), manifest.Hash(a.Key()))
}

// load returns nil if the file is missing or damaged.
func (d DiskCache) load(a address.Address) *Snapshot {
	data, _ := os.ReadFile(d.file(a))
	if d == "" || len(data) < sha256.Size || sha256.Sum256(data[sha256.Size:]) != [sha256.Size]byte(data) {
		return nil
	}
	var stored storedSnapshot
	if gob.NewDecoder(bytes.NewReader(data[sha256.Size:])).Decode(&stored) != nil {
		return nil
	}
	_ = os.Chtimes(d.file(a), time.Time{}, time.Now())

	if !a.IsTree() {
		return FileSnapshot(stored.Data)
	}
	snapshot, err := TreeSnapshot(stored.Entries, stored.Revision)
	if err != nil {
		return nil
	}
	snapshot.GitRef, snapshot.Ancestors = stored.Advertised, stored.Ancestors
	return snapshot
}

func (d DiskCache) store(a address.Address, snapshot *Snapshot) {
	if d == "" || a.IsLocal() || os.MkdirAll(string(d), 0o700) != nil {
		return
	}
	stored := storedSnapshot{
		Revision:   snapshot.Revision,
		Advertised: snapshot.GitRef,
		Ancestors:  snapshot.Ancestors,
		Data:       snapshot.Data,
	}
	if snapshot.Tree != nil {
		stored.Entries = snapshot.Tree.Entries()
	}
	var encoded bytes.Buffer
	if gob.NewEncoder(&encoded).Encode(stored) != nil {
		return
	}
	// The checksum reveals a file that is half written, or that two processes have written at the same time.
	sum := sha256.Sum256(encoded.Bytes())
	_ = os.WriteFile(d.file(a), append(sum[:], encoded.Bytes()...), 0o600)
	d.removeUnused()
}

func (d DiskCache) removeUnused() {
	files, _ := os.ReadDir(string(d))
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > unusedFor {
			_ = os.Remove(filepath.Join(string(d), file.Name()))
		}
	}
}
