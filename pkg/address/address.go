// Package address parses the ways in which a source names something remote: a file
// by URL, a folder of a git repository, an OCI artifact, a prefix of a bucket, or a chart.
// No error or String of this package shows a credential.
package address

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"strings"
)

// Kind is the protocol by which an address is fetched.
type Kind int

// These are the kinds of address.
const (
	HTTP Kind = iota + 1
	Git
	OCI
	S3
	// ChartRepository is a Helm repository with an index.yaml. A chart in a registry has the kind OCI.
	ChartRepository
)

// Address says where to fetch a remote file, tree or chart.
type Address struct {
	Kind Kind
	// URL locates the file, the repository, the artifact without its tag, or the key or prefix in a bucket. It may
	// hold credentials.
	URL *url.URL
	// Ref is a branch, a tag, a commit, a digest or a chart's version.
	Ref string
	// Dir is the path within a repository or an artifact. It is empty for the top.
	Dir string
	// Chart is the name of a chart, which is fetched as the archive that Helm has packed.
	Chart string
}

var remote = regexp.MustCompile(`(?i)^(git::)?([a-z][a-z0-9+]*://|[a-z][\w.-]*@[^/:]+:)`)

// IsRemote reports whether a text is an address, and not a local path.
func IsRemote(text string) bool { return remote.MatchString(text) }

var errInvalid = errors.New("this is not a valid URL: percent-encode any special characters in its credentials")

// Parse parses the address of a source, or of the manifest in a channel file's entry. An http(s) URL counts as a
// git repository only if it clearly is not the URL of a file.
func Parse(text string) (Address, error) { return parse(text, false) }

func parse(text string, inKustomization bool) (Address, error) {
	text, forcedGit := strings.CutPrefix(text, "git::")
	if match := scpLike.FindStringSubmatch(text); match != nil {
		return parseGit(scpURL(match), inKustomization)
	}
	if key, isS3 := strings.CutPrefix(text, "s3://"); isS3 {
		return parseS3(key)
	}
	location, err := url.Parse(text)
	if err != nil {
		return Address{}, errInvalid
	}
	switch {
	case location.Host == "" && location.Scheme != "file":
		return Address{}, errInvalid
	case location.Scheme == "ssh" || location.Scheme == "file":
		return parseGit(location, inKustomization)
	case location.Scheme == "oci":
		return parseOCI(location)
	case location.Scheme != "http" && location.Scheme != "https":
		return Address{}, fmt.Errorf("%s: only https, http, ssh, file, oci and s3 URLs are fetched", Redact(location))
	case forcedGit || isRepository(location, inKustomization):
		return parseGit(location, inKustomization)
	}
	return Address{Kind: HTTP, URL: location}, nil
}

// parseS3 takes the key as it is written, as the AWS CLI does.
func parseS3(text string) (Address, error) {
	bucket, key, _ := strings.Cut(text, "/")
	if bucket == "" || strings.ContainsAny(bucket, "@:?") {
		return Address{}, errors.New("write s3://BUCKET/KEY or s3://BUCKET/PREFIX/: " +
			"credentials and AWS_ENDPOINT_URL come from the environment")
	}
	return Address{Kind: S3, URL: &url.URL{Scheme: "s3", Host: bucket, Path: "/" + key}}, nil
}

var (
	artifactPath = regexp.MustCompile(`^(/[a-z0-9][a-z0-9._/-]*)(?::(\w[\w.+-]*))?(?:@(sha256:[0-9a-f]{64}))?$`)
	commit       = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// maxTagLength is the limit that the OCI distribution specification sets on a tag.
const maxTagLength = 128

func parseOCI(location *url.URL) (Address, error) {
	name, dir, _ := strings.Cut(location.Path, "//")
	match := artifactPath.FindStringSubmatch(strings.TrimSuffix(name, "/"))
	if match == nil || len(match[2]) > maxTagLength || location.RawQuery != "" || location.User != nil {
		const advice = "write oci://HOST/NAME:TAG or oci://HOST/NAME@sha256:DIGEST, and log in with docker or helm"
		return Address{}, fmt.Errorf("%s: %s", Redact(location), advice)
	}
	a := Address{Kind: OCI, URL: &url.URL{Scheme: "oci", Host: location.Host, Path: match[1]}, Ref: "latest"}
	for _, ref := range match[2:] {
		if ref != "" {
			a.Ref = ref
		}
	}
	return a.in(dir)
}

// in returns the address of a folder within a.
func (a Address) in(dir string) (Address, error) {
	dir = path.Clean("./" + dir)
	if !fs.ValidPath(dir) {
		return Address{}, fmt.Errorf("%s: the path %s leads outside it", a, dir)
	}
	if dir != "." {
		a.Dir = dir
	}
	return a, nil
}

// File returns the address of the single file at a URL. Use it for a URL that has been resolved against another
// file's URL.
func File(location *url.URL) (Address, error) {
	switch location.Scheme {
	case "http", "https":
		return Address{Kind: HTTP, URL: location}, nil
	case "s3":
		return Address{Kind: S3, URL: location}, nil
	}
	return Address{}, fmt.Errorf("%s: a file is fetched only by https, http or s3", Redact(location))
}

// IsTree reports whether the address names a tree of files, and not a single file.
func (a Address) IsTree() bool {
	return a.Kind == Git || a.Kind == OCI && a.Chart == "" || a.Kind == S3 && strings.HasSuffix(a.URL.Path, "/")
}

// IsLocal reports whether the address names a git repository on this machine.
func (a Address) IsLocal() bool { return a.URL.Scheme == "file" }

// Pinned reports whether the content at the address is assumed never to change.
func (a Address) Pinned() bool {
	isCommit := a.Kind == Git && commit.MatchString(a.Ref)
	isDigest := a.Kind == OCI && strings.HasPrefix(a.Ref, "sha256:")
	return a.Chart != "" || isCommit || isDigest
}

// Key returns the same text for all the addresses that one fetch can serve. It may hold credentials, so never show
// it.
func (a Address) Key() string { return fmt.Sprint(a.Kind, " ", a.URL, " ", a.Chart, " ", a.Ref) }

// String returns the address without credentials or a URL's query.
func (a Address) String() string {
	text, dir := Redact(a.URL), ""
	if a.Dir != "" {
		dir = "//" + a.Dir
	}
	switch {
	case a.Kind == ChartRepository:
		return fmt.Sprintf("chart %s %s of %s", a.Chart, a.Ref, text)
	case a.Kind == OCI && strings.HasPrefix(a.Ref, "sha256:"):
		return text + "@" + a.Ref + dir
	case a.Kind == OCI:
		return text + ":" + a.Ref + dir
	case a.Ref != "":
		return text + dir + "?ref=" + a.Ref
	}
	return text + dir
}

// Path returns the prefix for the names of the address's files. It leaves out Ref, so that a file keeps its name
// from one version to the next.
func (a Address) Path() string {
	top := path.Join(a.URL.Host, strings.TrimSuffix(strings.TrimSuffix(a.URL.Path, "/"), ".git"))
	if a.Kind == ChartRepository {
		top = path.Join(top, a.Chart)
	}
	return top
}

// Name returns the last element of the address, or else its host.
func (a Address) Name() string {
	switch {
	case a.Dir != "":
		return path.Base(a.Dir)
	case a.Kind == Git:
		return path.Base(a.Path())
	}
	return path.Base(path.Join(a.URL.Hostname(), a.URL.Path))
}

// Redact returns a URL without the parts that may hold credentials.
func Redact(location *url.URL) string {
	return (&url.URL{Scheme: location.Scheme, Host: location.Host, Path: location.Path}).String()
}

// IsLoopback reports whether a host name, given without a port, always means this machine.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}
