package chartrepo

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"
)

// chartVersion is an entry of an index.
type chartVersion struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

// findVersion returns the index's entry for one version of a chart. The entry has at least one URL.
func findVersion(index []byte, chart, version string) (chartVersion, error) {
	var parsed struct {
		Entries map[string][]chartVersion `json:"entries"`
	}
	if yaml.Unmarshal(sectionOf(index, chart), &parsed) != nil || parsed.Entries == nil {
		return chartVersion{}, errors.New("its index.yaml is none that Helm has written: check the URL of the repository")
	}
	versions := parsed.Entries[chart]
	for _, candidate := range versions {
		if strings.TrimPrefix(candidate.Version, "v") == strings.TrimPrefix(version, "v") && len(candidate.URLs) > 0 {
			return candidate, nil
		}
	}
	if len(versions) == 0 {
		return chartVersion{}, errors.New("the repository has no such chart")
	}
	return chartVersion{}, fmt.Errorf("the repository has no such version: its newest is %.64q", versions[0].Version)
}

// nextSection matches the start of the line that begins the next chart, or whatever follows the last chart.
var nextSection = regexp.MustCompile(`^(  )?[^\s#-]`)

// sectionOf cuts an index down to one chart, if the index has Helm's usual layout. Parsing all of a large index
// would take seconds and hundreds of megabytes.
func sectionOf(index []byte, chart string) []byte {
	heading := "\n  " + chart + ":\n"
	_, rest, found := bytes.Cut(index, []byte(heading))
	if !found {
		return index
	}
	section := []byte("entries:" + heading)
	for line := range bytes.Lines(rest) {
		if nextSection.Match(line[:min(len(line), 3)]) {
			break
		}
		section = append(section, line...)
	}
	return section
}
