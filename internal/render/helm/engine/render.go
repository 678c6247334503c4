package engine

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"channeld.io/channeld/internal/render"
)

// renderInChild does everything that helm install does before it writes to the cluster.
func renderInChild(request Request) *Result {
	c, err := load(request.Chart)
	if err != nil {
		return failed(request.Path, err.Error())
	}
	values := map[string]any{}
	for _, file := range request.Values {
		more, err := loader.LoadValues(bytes.NewReader(file.Data))
		if err != nil {
			return failed(file.Name, err.Error())
		}
		values = loader.MergeMaps(values, more)
	}
	capabilities, err := prepare(c, values, request)
	if err != nil {
		return failed(path.Join(request.Path, chartutil.ChartfileName), err.Error())
	}
	release := common.ReleaseOptions{Name: request.ReleaseName, Namespace: request.Namespace, Revision: 1, IsInstall: true}
	if request.IsUpgrade {
		release.Revision, release.IsInstall, release.IsUpgrade = 2, false, true
	}
	top, err := util.ToRenderValuesWithSchemaValidation(c, values, release, nil, true)
	if err != nil {
		return failed(request.Path, err.Error())
	}
	// Placeholders need not fit the schema.
	if !request.Placeholders {
		merged, _ := top.Table("Values") // The call above has added this table.
		if err := util.ValidateAgainstSchema(c, merged); err != nil {
			return &Result{Faults: schemaFaults(request.Path, err)}
		}
	}
	top["Capabilities"] = capabilities

	announceTemplates(c)
	generator := newGenerator(request.Placeholders)
	helm := engine.Engine{CustomTemplateFuncs: functions(request.Path, generator)}
	files, err := helm.RenderWithContext(context.Background(), c, top)
	if err != nil {
		return &Result{Faults: []Fault{templateFault(request.Path, err)}}
	}
	if !request.SkipCRDs {
		for _, crd := range c.CRDObjects() {
			files[crd.Filename] = string(crd.File.Data)
		}
	}
	return resultOf(request.Path, files, generator)
}

func load(source *render.Chart) (*chart.Chart, error) {
	files := make([]*archive.BufferedFile, len(source.Files))
	for i, file := range source.Files {
		files[i] = &archive.BufferedFile{Name: file.Name, Data: file.Data}
	}
	return loader.LoadFiles(files)
}

// prepare makes the checks that Helm makes outside its engine, and turns subcharts on and off.
func prepare(c *chart.Chart, values map[string]any, request Request) (*capabilities, error) {
	switch {
	case c.Metadata.Type == "library":
		return nil, fmt.Errorf("%s is a library chart, which cannot be installed", c.Name())
	case request.Version != "" && strings.TrimPrefix(request.Version, "v") != strings.TrimPrefix(c.Metadata.Version, "v"):
		return nil, fmt.Errorf("the chart has version %s, and its entry asks for %s", c.Metadata.Version, request.Version)
	case chartutil.ValidateReleaseName(request.ReleaseName) != nil:
		return nil, fmt.Errorf("%q cannot name a release: set releaseName, or the annotation %s, to %s",
			request.ReleaseName, render.ReleaseNameAnnotation, "at most 53 lower-case letters, digits, - and .")
	}
	if err := checkDependencies(c); err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return nil, err
	}
	capabilities, err := capabilitiesFor(c, request)
	if err != nil {
		return nil, err
	}
	wanted := c.Metadata.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return nil, fmt.Errorf("the chart's kubeVersion is %q, and Kubernetes is %s",
			wanted, capabilities.KubeVersion.Version)
	}
	return capabilities, nil
}

// checkDependencies refuses a chart that lacks a subchart. Otherwise the subchart's objects would be pruned.
func checkDependencies(c *chart.Chart) error {
	for _, needed := range c.Metadata.Dependencies {
		isNeeded := func(present *chart.Chart) bool { return present.Name() == needed.Name }
		if !slices.ContainsFunc(c.Dependencies(), isNeeded) {
			return fmt.Errorf("dependency %s is not in charts/: run helm dependency build, and commit the result", needed.Name)
		}
	}
	return nil
}

// inSource turns CHART/templates/a.yaml, as Helm names it, into its path in the source.
func inSource(chartPath, name string) string {
	_, within, _ := strings.Cut(name, "/")
	return path.Join(chartPath, within)
}

// separator matches where Helm splits documents. Helm splits there even if no line break follows.
var separator = regexp.MustCompile(`(?m)^---[ \t]*`)

func resultOf(chartPath string, files map[string]string, generator *generator) *Result {
	result, size := &Result{Generated: generator.used}, 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text := files[name]
		if strings.HasSuffix(name, "NOTES.txt") || strings.TrimSpace(text) == "" {
			continue
		}
		size += len(text)
		if size > maxOutput {
			message := fmt.Sprintf("the chart renders more than the limit of %d MiB", maxOutput>>20)
			return failed(inSource(chartPath, name), message)
		}
		documents := []string{text}
		if strings.Contains(text, "---") {
			documents = separator.Split(text, -1)
		}
		var joined bytes.Buffer
		for _, document := range documents {
			joined.WriteString("---\n" + strings.TrimLeft(document, " \t\r\n"))
		}
		result.Files = append(result.Files, render.File{Name: inSource(chartPath, name), Data: joined.Bytes()})
	}
	return result
}
