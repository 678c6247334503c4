package address

import (
	"io/fs"
	"strings"
	"testing"
)

var kindNames = map[Kind]string{HTTP: "http", Git: "git", OCI: "oci", S3: "s3", ChartRepository: "charts"}

func describe(a Address, err error) string {
	if err != nil {
		return err.Error()
	}
	return kindNames[a.Kind] + " " + a.String() + " as " + a.Name()
}

func check(t *testing.T, input, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
		t.Errorf("%s gives %q, want %q", input, got, want)
	}
}

func TestASourceIsAFileUnlessItIsPlainlyARepository(t *testing.T) {
	for text, want := range map[string]string{
		"https://u:hunter2@h/org/repo.git//clusters/prod?ref=main": "git " +
			"https://h/org/repo.git//clusters/prod?ref=main as prod",

		"https://h/org/repo.git/":                       "git https://h/org/repo.git as repo",
		"https://h/org/repo//dir?ref=v1":                "git https://h/org/repo//dir?ref=v1",
		"https://h/repo.git//?ref=main":                 "git https://h/repo.git?ref=main",
		"https://github.com/org/repo":                   "git https://github.com/org/repo as repo",
		"https://dev.azure.com/o/p/_git/repo//dir":      "git https://dev.azure.com/o/p/_git/repo//dir",
		"git::https://h/org/group/repo":                 "git https://h/org/group/repo as repo",
		"git@h:org/repo.git//dir?ref=a/b":               "git ssh://h/org/repo.git//dir?ref=a/b",
		"ssh://git@h:2222/org/group/repo":               "git ssh://h:2222/org/group/repo as repo",
		"file:///srv/repo//dir":                         "git file:///srv/repo//dir",
		"https://h/a//channel.yaml":                     "http ",
		"https://h/repo.git/raw/main/channel.yaml":      "http ",
		"https://h/files/x.yaml/raw?ref=main&t=hunter2": "http https://h/files/x.yaml/raw as raw",
		"https://github.com/o/r/archive/main.tar.gz":    "http ",
		"oci://h:5000/team/fleet":                       "oci oci://h:5000/team/fleet:latest as fleet",
		"oci://h/fleet:v1//prod":                        "oci oci://h/fleet:v1//prod as prod",
		"s3://bucket/a%b/c?/":                           "s3 s3://bucket/a%25b/c%3F/ as c?",
		"s3://bucket":                                   "s3 s3://bucket/ as bucket",

		"https://h/repo.git?rev=main":       "has only ref=",
		"https://h/repo.git?ref=":           "name a branch",
		"https://h/repo.git#main":           "name a branch",
		"https://h/repo.git//../other":      "leads outside",
		"file://repo":                       "absolute path",
		"git@h:-oProxyCommand=x":            "names no repository",
		"oci://u:hunter2@h/fleet":           "log in",
		"oci://h/fleet@sha256:abc":          "write oci://",
		"s3://key:hunter2@bucket/a":         "from the environment",
		"git://h/repo.git":                  "only https",
		"https://u:hunter2%@h/channel.yaml": "percent-encode",
	} {
		check(t, text, describe(Parse(text)), want)
	}
}

func TestAnOCITagHasAtMost128Characters(t *testing.T) {
	for length, want := range map[int]string{128: "oci oci://h/", 129: "write oci://"} {
		tag := "1.0.0-" + strings.Repeat("a", length-len("1.0.0-"))
		check(t, tag, describe(Parse("oci://h/fleet:"+tag)), want)
		check(t, tag, describe(Chart("oci://h", "app", tag)), want)
	}
}

func TestAResourceHasKustomizesShortForms(t *testing.T) {
	for text, want := range map[string]string{
		"github.com/org/repo/config/default?ref=v1":               "git https://github.com/org/repo//config/default?ref=v1",
		"https://github.com/org/repo/config/crd?ref=v1&timeout=9": "git https://github.com/org/repo//config/crd?ref=v1",
		"https://h/org/repo.git/dir":                              "git https://h/org/repo.git//dir",
		"https://h/org/repo/dir?version=v1":                       "git https://h/org/repo//dir?ref=v1",
		"git@github.com/org/repo/dir":                             "git ssh://github.com/org/repo//dir",
		"https://github.com/o/r/releases/download/v1/install":     "http ",
		"https://github.com/o/r/raw/main/install.yaml":            "http ",
		"https://h/o/o.github.io/install":                         "http ",
	} {
		check(t, text, describe(ParseResource(text)), want)
	}
}

func TestAChartNeedsAnExactVersion(t *testing.T) {
	for text, want := range map[string]string{
		"https://u:hunter2@h/charts/|app|1.2.3": "charts chart app 1.2.3 of https://h/charts",
		"oci://h/charts|app|1.2.3+b":            "oci oci://h/charts/app:1.2.3_b",
		"|oci://h/charts/app|v1.2.3":            "oci oci://h/charts/app:v1.2.3",
		"https://h|app|1.x":                     "exact version",
		"https://h|app|":                        "exact version",
		"bitnami|app|1.2.3":                     "give the URL",
		"ftp://h|app|1.2.3":                     "only by https",
	} {
		parts := strings.Split(text, "|")
		check(t, text, describe(Chart(parts[0], parts[1], parts[2])), want)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"https://h/r.git//d?ref=a", "git@h:r", "oci://h/n:t//d", "s3://b/k", "github.com/o/r/d",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (Address, error){Parse, ParseResource} {
			if a, err := parse(text); err == nil && (a.String() == "" || a.Dir != "" && !fs.ValidPath(a.Dir)) {
				t.Errorf("%q gives %+v", text, a)
			}
		}
	})
}
