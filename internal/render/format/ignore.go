package format

import (
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/pkg/manifest"
)

// IgnoreFile lists what a walk must not read, in the syntax of .gitignore.
const IgnoreFile = ".channeldignore"

// ignoreRules holds the patterns of all ignore files from the top of the source down to a directory.
type ignoreRules []gitignore.Pattern

func (r ignoreRules) match(shown string, isDir bool) bool {
	return len(r) > 0 && gitignore.NewMatcher(r).Match(strings.Split(shown, "/"), isDir)
}

// withFileIn returns the rules followed by the patterns of the ignore file in a directory.
func (r ignoreRules) withFileIn(reader *files.Reader, dir files.Place) (ignoreRules, error) {
	file, err := reader.Enter(dir, IgnoreFile)
	if err != nil {
		return nil, err
	}
	data, err := reader.Read(file)
	if err != nil {
		return nil, err
	}
	text, err := manifest.Text(data)
	if err != nil {
		return nil, err
	}
	var domain []string
	if dir.Shown != "." {
		domain = strings.Split(dir.Shown, "/")
	}
	all := slices.Clip(r)
	for line := range strings.Lines(string(text)) {
		line = strings.TrimRight(line, "\r\n")
		if strings.TrimSpace(line) != "" && line[0] != '#' {
			all = append(all, gitignore.ParsePattern(line, domain))
		}
	}
	return all, nil
}
