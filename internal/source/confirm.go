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
	// writerGivenUp is when a file that is open for writing counts as abandoned.
	writerGivenUp = time.Hour
	// unknownWriterWait is how old a file must be if the system will not tell whether it is open.
	unknownWriterWait = 10 * time.Second

	downloadsAtOnce = 16
)

// Unsettled is why nothing may be deleted on the strength of a revision just now.
type Unsettled struct {
	// Reason follows the name of an object: "is deleted once …".
	Reason string
	// Until is when it ends by itself, if that is known.
	Until time.Time
	// Changed is set if the source has to be read again, and NeedsPerson if it
	// stays so until somebody finishes what they are doing.
	Changed, NeedsPerson bool
}

var changed = &Unsettled{Reason: "is deleted once two looks at the source agree", Changed: true}

// Confirm is the second look before a delete: it reads all the inputs again, and
// returns nil if they are as they were and nothing suggests that more is to come.
// It parses nothing. If unpinnedSince is set, URLs that may come from a cache must
// have left their server after it.
func (in *Inputs) Confirm(ctx context.Context, unpinnedSince time.Time) *Unsettled {
	if operation := gitOperation(in.root); operation != "" {
		return &Unsettled{Reason: "stays while a git " + operation + " is under way in the source: finish or abort it", NeedsPerson: true}
	}
	files := parallel.Map(slices.Sorted(maps.Keys(in.contents)), runtime.GOMAXPROCS(0), in.confirmFile)
	if in.Moved() != "" {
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
	if time.Since(modified).Abs() >= writerGivenUp {
		return nil
	}
	return waitForWriter(name, writerOf(file), modified, time.Now())
}

// writer is whether some process has a file open for writing.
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
			Reason: fmt.Sprintf("is deleted once %s is %s old: the system does not tell whether it is still being written", name, unknownWriterWait),
			Until:  modified.Add(unknownWriterWait),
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
			Reason: fmt.Sprintf("is deleted once the newest file in %s is %s old: an upload may still be under way", request.Address, unknownWriterWait),
			Until:  now.uploaded.Add(unknownWriterWait),
		}
	case now.failed || unpinnedSince.IsZero():
		return nil
	}
	if until := fetch.StaleUntil(before.freshness, now.freshness, unpinnedSince, time.Now()); !until.IsZero() {
		return &Unsettled{
			Reason: "is deleted once a cache's copy of " + request.String() + " has expired; a manifestHash in each entry spares that wait",
			Until:  until,
		}
	}
	return nil
}
