package brakes

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// These brakes hold while the source may be incomplete, or may never have had the object.

func emptySource(s *situation, _ pruner.Candidate) Hold {
	if len(s.Desired.Objects) == 0 && s.brokenAddon == "" {
		return Hold{Reason: "would go because the source is empty: restore the source"}
	}
	return Hold{}
}

func newSource(s *situation, c pruner.Candidate) Hold {
	if s.disjoint.Has(record.ShortUID(c.UID)) {
		const reason = "would go because the source declared none of the channel's live objects: " +
			"check that it is the right source"
		return Hold{Reason: reason}
	}
	return Hold{}
}

func emptyFile(s *situation, c pruner.Candidate) Hold {
	origin, addon := s.Desired.Channel.EmptyOrigin(c.Marks()), s.Desired.Addons[c.Addon()]
	renamed := s.renamedTo(c)
	switch {
	case origin != "":
		const format = "came from %s, which is still there and yields nothing: restore it, or remove it"
		return Hold{Reason: fmt.Sprintf(format, origin)}
	case addon != nil && len(addon.Addon.Objects) == 0:
		const format = "came from addon %s, which is still there and yields nothing: restore the addon, or remove it"
		return Hold{Reason: fmt.Sprintf(format, addon.Name)}
	case renamed != "":
		const format = "came from %s, which may have been renamed to %s, and that yields nothing: " +
			"restore its content, or remove it"
		return Hold{Reason: fmt.Sprintf(format, c.Marks().File, renamed)}
	}
	return Hold{}
}

// renamedTo returns a new, empty file that may be the candidate's file under a new name, or "". Such a file is in the
// same addon as the old file, or has the same base name. If the candidate's addon has left, a file in any addon with
// no objects also counts.
func (s *situation) renamedTo(c pruner.Candidate) string {
	marks := c.Marks()
	// A file that does not load yields nothing either, and has a brake of its own.
	if marks.File == "" || s.brokenAddon != "" || len(s.newEmptyFiles) == 0 || s.stillYields(marks) {
		return ""
	}
	top := func(file string) string {
		first, _, _ := strings.Cut(file, "/")
		return first
	}
	for _, file := range s.newEmptyFiles {
		near := top(file) == top(marks.File) || path.Base(file) == path.Base(marks.File)
		if near || s.Desired.Addons[marks.Addon] == nil && !s.yieldsUnder(top(file)) {
			return file
		}
	}
	return ""
}

func (s *situation) stillYields(marks manifest.Marks) bool {
	addon := s.Desired.Addons[marks.Addon]
	isFromFile := func(o *manifest.Object) bool { return o.Position.File == marks.File }
	return addon != nil && slices.ContainsFunc(addon.Addon.Objects, isFromFile)
}

func (s *situation) yieldsUnder(dir string) bool {
	for _, object := range s.Desired.Manifests {
		if strings.HasPrefix(object.Position.File, dir+"/") {
			return true
		}
	}
	return false
}

// newEmptyFiles returns the empty files that the record does not know. It leaves out the files that candidates came
// from, because these files were emptied and not added.
func newEmptyFiles(f *Facts, verdicts []pruner.Verdict) []string {
	known, origins := sets.New(f.State.Brakes.EmptyFiles...), sets.New[string]()
	for _, v := range verdicts {
		origins.Insert(v.Marks().File)
	}
	isOld := func(file string) bool { return known.Has(fileDigest(file)) || origins.Has(file) }
	return slices.DeleteFunc(f.Desired.Channel.EmptyFiles(), isOld)
}

func fileDigest(file string) string { return manifest.Hash(file)[:8] }

func brokenAddon(s *situation, _ pruner.Candidate) Hold {
	if s.brokenAddon != "" {
		return Hold{Reason: fmt.Sprintf("may have moved to addon %s, which does not load: fix that addon", s.brokenAddon)}
	}
	return Hold{}
}

func unrecorded(s *situation, c pruner.Candidate) Hold {
	if s.unrecorded.Has(record.ShortUID(c.UID)) {
		const reason = "has the channel's marks, but the record does not know it and the source does not declare it: " +
			"declare it again if it is needed"
		return Hold{Reason: reason}
	}
	return Hold{}
}

// MayBeNamesakes reports whether an object may belong to another channel with the same name. That is so if its marks
// lack the state namespace, as marks of format 1 do.
func MayBeNamesakes(c pruner.Candidate) bool {
	return c.Marks().Channel != "" && c.Marks().StateNamespace == ""
}

func namesake(s *situation, c pruner.Candidate) Hold {
	if !MayBeNamesakes(c) {
		return Hold{}
	}
	if s.NamesakesErr != nil {
		return cannotTell(s.NamesakesErr)
	}
	for _, namespace := range slices.Sorted(maps.Keys(s.Namesakes)) {
		if s.Namesakes[namespace].Addons[c.Addon()].Covers(c.ID) {
			const format = "may belong to the channel of the same name whose record is in namespace %s: " +
				"check which of the two declared it"
			return Hold{Reason: fmt.Sprintf(format, namespace)}
		}
	}
	return Hold{}
}

func cannotTell(err error) Hold {
	return Hold{Reason: fmt.Sprintf("cannot be shown safe to delete (%v)", err), Retry: true}
}
