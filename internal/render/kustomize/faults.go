package kustomize

import (
	"errors"
	"regexp"
	"strings"

	"channeld.io/channeld/internal/render/files"
)

// faults collects what goes wrong in a build, and rewords kustomize's errors.
type faults struct {
	reader *files.Reader
	// dir is the directory of the top kustomization.
	dir files.Place

	// refusals are channeld's own errors about files. They replace kustomize's error.
	refusals []error
	// sawSecret is set when a file has been read that may hold the value of a Secret.
	sawSecret bool
}

func (f *faults) refuse(err error) { f.refusals = append(f.refusals, err) }

var mentionsSecret = regexp.MustCompile(`(?i)kind\W+Secret|secretGenerator|stringData`)

// noteText must be called for all YAML that kustomize gets.
func (f *faults) noteText(text []byte) { f.sawSecret = f.sawSecret || mentionsSecret.Match(text) }

// knownFaults are the usual failures of a build. The words repeat only those parts of
// kustomize's message that name a file, a field or a kind.
var knownFaults = []struct {
	message *regexp.Regexp
	words   string
}{
	{regexp.MustCompile(`open (\S+\.(?:ya?ml|json|env)): no such file or directory`), "$1 does not exist"},
	// The name is left out here, because it may be a value that was written under files instead of literals.
	{regexp.MustCompile(`no such file or directory`), "a file or directory that it names does not exist"},
	{
		regexp.MustCompile(`security; file '(\S+)' is not in or below '(\S+)'`),
		"$1 is outside $2: only a directory with a kustomization may be",
	},
	{regexp.MustCompile(`unable to find one of .* in directory '(\S+)'`), "$1 has no kustomization file"},
	{regexp.MustCompile(`cycle detected`), "the kustomizations include each other"},
	{regexp.MustCompile(`already registered id: (\w+)\.\w+\.`), "a $1 is declared twice"},
	{
		regexp.MustCompile(`(?:no matches for Id|no resource matches strategic merge patch) "?(\w+)\.\w+\.`),
		"a patch of a $1 matches no object",
	},
	{regexp.MustCompile(`invalid Kustomization: json: unknown field "([a-zA-Z]+)"`), "a kustomization has an unknown key"},
	{regexp.MustCompile(`missing metadata\.name`), "an object has no metadata.name"},
	{regexp.MustCompile(`invalid literal source`), "a literal of a generator is not KEY=VALUE"},
	{regexp.MustCompile(`illegally repeats the key`), "a generator repeats a key"},
	{regexp.MustCompile(`options\.index \d+ is out of bounds`), "the options.index of a replacement is out of bounds"},
	{regexp.MustCompile(`(?i)replacement|fieldPath|nothing selected by`), "a replacement fails"},
}

var mountedPath = regexp.MustCompile(
	`(?:/|(?:\.\./)*|\.download)(` + regexp.QuoteMeta(files.MountPrefix) + `[0-9a-f]+)`)

// explain rewords an error of kustomize with the paths that the user knows. Kustomize quotes its
// input freely, so its message is withheld if the build has read a Secret.
func (f *faults) explain(err error) error {
	message := strings.ReplaceAll(err.Error(), "/"+f.dir.Real, f.dir.Shown)
	message = mountedPath.ReplaceAllStringFunc(message, func(match string) string {
		shown, _ := f.reader.ShownRemote(mountedPath.ReplaceAllString(match, "$1"))
		return shown
	})
	if !f.sawSecret {
		return errors.New(message)
	}
	words := "kustomize fails"
	for _, fault := range knownFaults {
		if match := fault.message.FindStringSubmatchIndex(message); match != nil {
			words = string(fault.message.ExpandString(nil, fault.words, message, match))
			break
		}
	}
	return errors.New(words + " (its own message may quote a Secret: run kustomize build to see it)")
}
