package format

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/util/version"
)

var versionWord = regexp.MustCompile(`v?\d[\w.+-]*`)

// parseRange reads a range of versions in kOps' syntax, in which 1.30 may stand for 1.30.x.
// It returns nil for an empty range.
func parseRange(text string) (semver.Range, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	whole := versionWord.ReplaceAllStringFunc(strings.ReplaceAll(text, ",", " "), func(word string) string {
		word = strings.TrimPrefix(word, "v")
		if strings.Count(word, ".") == 1 && !strings.HasSuffix(word, "x") {
			word += ".x"
		}
		return word
	})
	matches := semver.Range(func(semver.Version) bool { return false })
	for alternative := range strings.SplitSeq(whole, "||") {
		conditions, err := parseConditions(alternative)
		// The library drops words of one character, so it would read "1.30.0 - 1.32.0" as matching nothing.
		if err != nil || loneCharacter.MatchString(alternative) {
			return nil, fmt.Errorf("kubernetesVersion %q is not a range such as \">=1.30.0 <1.34.0\"", text)
		}
		matches = matches.OR(conditions)
	}
	return matches, nil
}

var wildcardExclusion = regexp.MustCompile(`!=?\s*(\d[\d.]*\.x)\b`)

// parseConditions reads conditions that must all hold. The library would read !=1.30.x as
// "below 1.30 and also above 1.30", so such conditions are handled here instead.
func parseConditions(text string) (semver.Range, error) {
	rest := wildcardExclusion.ReplaceAllString(text, ">=0.0.0")
	matches, err := semver.ParseRange(strings.TrimSpace(rest))
	if err != nil {
		return nil, err
	}
	for _, exclusion := range wildcardExclusion.FindAllStringSubmatch(text, -1) {
		excluded, err := semver.ParseRange(exclusion[1])
		if err != nil {
			return nil, err
		}
		matches = matches.AND(func(v semver.Version) bool { return !excluded(v) })
	}
	return matches, nil
}

var loneCharacter = regexp.MustCompile(`(^|\s)[^\s<>=!](\s|$)`)

// versionMismatch says why the server's version is not in a range, or returns "" if it is.
func versionMismatch(
	ctx context.Context, text string, serverVersion func(context.Context) (string, error),
) (string, error) {
	matches, err := parseRange(text)
	if matches == nil {
		return "", err
	}
	reported, err := serverVersion(ctx)
	if err != nil {
		return "", err
	}
	server, err := version.ParseGeneric(reported) // This drops suffixes such as -eks-abc and +k3s1.
	if err != nil {
		return "", fmt.Errorf("the server's version: %w", err)
	}
	major, minor, patch := uint64(server.Major()), uint64(server.Minor()), uint64(server.Patch())
	if matches(semver.Version{Major: major, Minor: minor, Patch: patch}) {
		return "", nil
	}
	return fmt.Sprintf("needs Kubernetes %s, and the cluster has %s", text, server), nil
}
