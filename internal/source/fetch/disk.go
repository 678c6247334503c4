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

// diskCache keeps one file for each address, in a directory. It only ever saves a
// download, so whatever goes wrong with it is as if the file were not there.
type diskCache string

func newDiskCache() diskCache {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return diskCache(filepath.Join(dir, "channeld", "remote-1"))
}

// storedSnapshot follows its own SHA-256 in a file.
type storedSnapshot struct {
	Revision, Advertised string
	Ancestors            []string
	Data                 []byte
	Entries              []filetree.Entry
}

func (d diskCache) file(a address.Address) string {
	return filepath.Join(string(d), manifest.Hash(a.Key()))
}

// load returns nil if there is nothing that can be trusted.
func (d diskCache) load(a address.Address) *Snapshot {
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
		return fileSnapshot(stored.Data)
	}
	snapshot, err := treeSnapshot(stored.Entries, stored.Revision)
	if err != nil {
		return nil
	}
	snapshot.advertised, snapshot.Ancestors = stored.Advertised, stored.Ancestors
	return snapshot
}

func (d diskCache) store(a address.Address, snapshot *Snapshot) {
	if d == "" || a.IsLocal() || os.MkdirAll(string(d), 0o700) != nil {
		return
	}
	stored := storedSnapshot{Revision: snapshot.Revision, Advertised: snapshot.advertised, Ancestors: snapshot.Ancestors, Data: snapshot.Data}
	if snapshot.Tree != nil {
		stored.Entries = snapshot.Tree.Entries()
	}
	var encoded bytes.Buffer
	if gob.NewEncoder(&encoded).Encode(stored) != nil {
		return
	}
	// The checksum gives away a file that is half written, or written by two at once.
	sum := sha256.Sum256(encoded.Bytes())
	_ = os.WriteFile(d.file(a), append(sum[:], encoded.Bytes()...), 0o600)
	d.removeUnused()
}

func (d diskCache) removeUnused() {
	files, _ := os.ReadDir(string(d))
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > unusedFor {
			_ = os.Remove(filepath.Join(string(d), file.Name()))
		}
	}
}
