package channel

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/util/version"
)

var versionWord = regexp.MustCompile(`v?\d[\w.+-]*`)

// parseRange reads one of kOps' ranges, in which 1.30 may also stand for 1.30.x.
// An empty range is nil.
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
	matches, err := semver.ParseRange(whole)
	// The parser drops words of one character, and so takes "1.30.0 - 1.32.0" for a range that nothing matches.
	if err != nil || loneCharacter.MatchString(whole) {
		return nil, fmt.Errorf("kubernetesVersion %q is not a range such as \">=1.30.0 <1.34.0\"", text)
	}
	return matches, nil
}

var loneCharacter = regexp.MustCompile(`(^|\s)[^\s<>=!](\s|$)`)

// mismatch says why the server is not in a valid range, or returns "".
func (l *loader) mismatch(ctx context.Context, text string) (string, error) {
	matches, err := parseRange(text)
	if matches == nil || l.KubernetesVersion == nil {
		return "", err
	}
	reported, err := l.KubernetesVersion(ctx)
	if err != nil {
		return "", err
	}
	server, err := version.ParseGeneric(reported) // drops -eks-abc and +k3s1
	if err != nil {
		return "", fmt.Errorf("the server's version: %w", err)
	}
	if matches(semver.Version{Major: uint64(server.Major()), Minor: uint64(server.Minor()), Patch: uint64(server.Patch())}) {
		return "", nil
	}
	return fmt.Sprintf("needs Kubernetes %s, and the cluster has %s", text, server), nil
}
