package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"channeld.io/channeld/pkg/manifest"
)

// capabilities is .Capabilities, with APIVersions that ask the parent. That way a chart
// depends only on the versions that it asks about.
type capabilities struct {
	*common.Capabilities
	APIVersions versionSet
}

// versionSet is a list, because templates may range over it. The cluster's versions are in the
// list only if a template uses the whole list.
type versionSet []string

// known holds the API versions that the child knows without asking its parent.
var known struct {
	given   []string
	crds    []chart.CRD
	offline bool
}

// Has is called by templates.
func (versionSet) Has(version string) bool {
	if slices.Contains(known.given, version) || isDefinedByChart(version) {
		return true
	}
	return !known.offline && len(parent.ask(Question{Topic: Serves, APIVersion: version})) > 0
}

// isDefinedByChart counts the definitions in crds/ as served, because Helm installs them before it renders.
func isDefinedByChart(version string) bool {
	group, _, _ := strings.Cut(version, "/")
	for _, crd := range known.crds {
		if !strings.Contains(group, ".") || !bytes.Contains(crd.File.Data, []byte(group)) {
			continue
		}
		objects, _ := manifest.Parse(crd.Filename, crd.File.Data) // The parent reports a file that does not parse.
		for _, object := range objects {
			d := object.Defines
			matches := func(v string) bool { return version == d.Group+"/"+v || version == d.Group+"/"+v+"/"+d.Kind }
			if d != nil && slices.ContainsFunc(d.Served, matches) {
				return true
			}
		}
	}
	return false
}

func capabilitiesFor(c *chart.Chart, request Request) (*capabilities, error) {
	caps := &capabilities{Capabilities: common.DefaultCapabilities.Copy()}
	if version := cmp.Or(request.Chart.KubeVersion, request.KubeVersion); version != "" {
		parsed, err := common.ParseKubeVersion(version)
		if err != nil {
			return nil, fmt.Errorf("the version of Kubernetes: %w", err)
		}
		caps.KubeVersion = *parsed
	}
	known.given, known.offline = request.APIVersions, request.Offline
	if request.Offline {
		known.given = slices.Concat(common.DefaultVersionSet, known.given)
	} else if !request.SkipCRDs {
		known.crds = c.CRDObjects()
	}
	if !request.Offline && usesAllVersions(c) {
		if err := json.Unmarshal(parent.ask(Question{Topic: AllServed}), &caps.APIVersions); err != nil {
			return nil, err
		}
	}
	caps.APIVersions = append(caps.APIVersions, known.given...)
	return caps, nil
}

var wholeList = regexp.MustCompile(`\.APIVersions[^.]`)

func usesAllVersions(c *chart.Chart) bool {
	uses := func(template *common.File) bool { return wholeList.Match(template.Data) }
	return slices.ContainsFunc(c.Templates, uses) || slices.ContainsFunc(c.Dependencies(), usesAllVersions)
}
