package helm

import (
	"errors"
	"regexp"
	"runtime"
	"strings"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/manifest"
)

// parse reads what a chart has rendered as Helm would.
func parse(result *engine.Result) (objects []*manifest.Object, err error) {
	var errs []error
	for _, fault := range result.Faults {
		errs = append(errs, fault)
	}
	reader := manifest.Reader{Spend: new(manifest.Budget).Spend, LastKeyWins: true}
	parseFile := func(file render.File) ([]*manifest.Object, error) { return reader.Parse(file.Name, file.Data) }
	parsed, failures := parallel.Try(result.Files, runtime.GOMAXPROCS(0), parseFile)
	for i, file := range result.Files {
		for _, object := range parsed[i] {
			object.Position.Line = 0 // A line of the output is not a line of the template.
			objects = append(objects, object)
		}
		if failures[i] != nil {
			errs = append(errs, outputFault(file.Name, failures[i]))
		}
	}
	return objects, errors.Join(errs...)
}

// outputFault rewords an error in a template's output. The result does not wrap err, because a
// file that fails with manifest.ErrNotManifest would only be skipped.
func outputFault(file string, err error) error {
	lines := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(file) + `(:\d+)?: `)
	message := lines.ReplaceAllStringFunc(err.Error(), func(place string) string {
		if line := strings.Trim(place[len(file):], ": "); line != "" {
			return "in line " + line + " of what it renders: "
		}
		return "in what it renders: "
	})
	return engine.Fault{Place: file, Message: strings.ReplaceAll(message, "\n", "; ")}
}
