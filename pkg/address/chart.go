package address

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
)

var (
	exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?$`)
	chartName    = regexp.MustCompile(`^\w[\w./-]*$`)
)

// IsExactVersion reports whether a text is one version of a chart, and not a range of versions.
func IsExactVersion(version string) bool { return exactVersion.MatchString(version) }

// Chart returns the address of a chart in a repository or a registry. Without a
// repository, name is the chart's own oci:// URL.
//
// The version must be exact, or clusters with the same source would get different objects.
func Chart(repository, name, version string) (Address, error) {
	if repository == "" && strings.HasPrefix(name, "oci://") {
		repository, name = path.Split(name)
	}
	location, err := url.Parse(strings.TrimSuffix(repository, "/"))
	switch {
	case err != nil:
		return Address{}, errInvalid
	case location.Host == "" || !chartName.MatchString(name):
		const advice = "give the URL of the chart's repository, and beside it the chart's name and version"
		return Address{}, errors.New(advice)
	case !IsExactVersion(version):
		return Address{}, fmt.Errorf("chart %s needs an exact version such as 1.2.3, and has %q", name, version)
	case location.Scheme != "oci":
		_, err := File(location)
		return Address{Kind: ChartRepository, URL: location, Chart: name, Ref: version}, err
	}
	// A tag cannot hold a plus sign, so Helm writes it as an underscore.
	location.Path += "/" + name + ":" + strings.ReplaceAll(version, "+", "_")
	a, err := parseOCI(location)
	a.Chart = path.Base(name)
	return a, err
}
