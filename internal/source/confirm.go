package source

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/source/fetch"
)

const (
	// abandonedAfter is how long after its last write a file that is still open for writing stops holding deletes.
	abandonedAfter = time.Hour
	// unknownWriterWait is how old a file must be before a delete, if the system cannot tell whether the file is
	// open for writing.
	unknownWriterWait = 10 * time.Second

	downloadsAtOnce = 16
)

// Unsettled says why a revision is not yet a safe basis for deletes.
type Unsettled struct {
	// Reason follows the name of an object: "is deleted once …".
	Reason string
	// Until is when the reason ends by itself, if that is known.
	Until time.Time
	// Changed is set if the source has to be read again.
	Changed bool
	// NeedsPerson is set if the reason lasts until somebody finishes what they are doing.
	NeedsPerson bool
}

var changed = &Unsettled{Reason: "is deleted once two looks at the source agree", Changed: true}

// Confirm reads all the inputs again before a delete, and parses nothing. It returns nil if the inputs are
// unchanged and nothing suggests that more changes are coming. If unpinnedSince is set, a reply from an HTTP cache
// must have left the origin server after that time.
func (in *Inputs) Confirm(ctx context.Context, unpinnedSince time.Time) *Unsettled {
	if operation := gitOperation(in.root); operation != "" {
		reason := "stays while a git " + operation + " is under way in the source: finish or abort it"
		return &Unsettled{Reason: reason, NeedsPerson: true}
	}
	files := parallel.Map(slices.Sorted(maps.Keys(in.contents)), runtime.GOMAXPROCS(0), in.confirmFile)
	if in.ChangedPath() != "" {
		return changed
	}
	downloads := parallel.Map(slices.Sorted(maps.Keys(in.downloads)), downloadsAtOnce, func(key string) *Unsettled {
		return in.confirmDownload(ctx, in.downloads[key], unpinnedSince)
	})
	var first *Unsettled
	for _, found := range slices.Concat(files, downloads) {
		if first == nil || found == changed {
			first = found
		}
	}
	return first
}

func (in *Inputs) confirmFile(name string) *Unsettled {
	file, err := openFile(name)
	if err != nil {
		return changed
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, io.LimitReader(file, in.files[name].Size()+1))
	if err != nil || digest(hash.Sum(nil)) != in.contents[name] {
		return changed
	}
	modified := in.files[name].ModTime()
	if time.Since(modified).Abs() >= abandonedAfter {
		return nil
	}
	return waitForWriter(name, writerOf(file), modified, time.Now())
}

// writer says whether any process has a file open for writing.
type writer int

const (
	writerAbsent writer = iota
	writerPresent
	writerUnknown
)

func waitForWriter(name string, w writer, modified, now time.Time) *Unsettled {
	switch {
	case w == writerPresent:
		return &Unsettled{Reason: "is deleted once " + name + " is no longer open for writing"}
	case w == writerUnknown && now.Sub(modified).Abs() < unknownWriterWait:
		return &Unsettled{
			Reason: fmt.Sprintf("is deleted once %s is %s old: "+
				"the system does not tell whether it is still being written", name, unknownWriterWait),
			Until: modified.Add(unknownWriterWait),
		}
	}
	return nil
}

func (in *Inputs) confirmDownload(ctx context.Context, before download, unpinnedSince time.Time) *Unsettled {
	if before.fixed {
		return nil
	}
	request := before.request
	request.BypassCaches = true
	now := before.of(in.remotes.fetch(ctx, request))
	switch {
	case before.failed != now.failed || before.revision != now.revision:
		return changed
	case time.Since(now.uploaded).Abs() < unknownWriterWait:
		return &Unsettled{
			Reason: fmt.Sprintf("is deleted once the newest file in %s is %s old: "+
				"an upload may still be under way", request.Address, unknownWriterWait),
			Until: now.uploaded.Add(unknownWriterWait),
		}
	case now.failed || unpinnedSince.IsZero():
		return nil
	}
	if until := fetch.StaleUntil(before.freshness, now.freshness, unpinnedSince, time.Now()); !until.IsZero() {
		return &Unsettled{
			Reason: "is deleted once a cache's copy of " + request.String() + " has expired; " +
				"a manifestHash in each entry spares that wait",
			Until: until,
		}
	}
	return nil
}
