package source

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readDir reads all the files of a directory.
func readDir(t *testing.T, dir string) *Inputs {
	t.Helper()
	s, err := New(dir, Options{})
	must(t, err)
	artifact, err := s.Fetch(t.Context(), Poll)
	must(t, err)
	entries, err := fs.ReadDir(artifact.Files, artifact.Path)
	must(t, err)
	for _, name := range visibleNames(entries) {
		_, err := fs.ReadFile(artifact.Files, artifact.Path+"/"+name)
		must(t, err)
	}
	return artifact.Inputs()
}

func TestAQueryTellsSourcesApartAndIsNeverShown(t *testing.T) {
	locate := func(query string) Location {
		s, err := New("https://user:hunter2@example.invalid/platform.yaml"+query, Options{})
		must(t, err)
		if shown := fmt.Sprint(s.Location); strings.Contains(shown, "hunter2") || strings.Contains(shown, "ref") {
			t.Errorf("%s is shown as %s", query, shown)
		}
		return s.Location
	}
	for _, test := range []struct {
		a, b string
		same bool
	}{
		{"?ref=prod", "?ref=dev", false},
		{"?ref=prod", "", false},
		{"?ref=prod&key=hunter2", "?key=hunter2&ref=prod", true},
		{"?ref=a/b", "?ref=a%2Fb", true},
	} {
		if a, b := locate(test.a), locate(test.b); (a == b) != test.same || a.Query == "" || b.Query == "" {
			t.Errorf("%q gives %+v, and %q gives %+v", test.a, a, test.b, b)
		}
	}
}

func TestASourceThatCannotBeTrustedIsRefused(t *testing.T) {
	for location, want := range map[string]string{
		"-":                             "read twice",
		"http://example.invalid/a.yaml": "--allow-http",
		"ftp://example.invalid/a.yaml":  "only https, http, ssh",
		"https://user:hunter2%@example.invalid/a.yaml": "percent-encode",
	} {
		_, err := New(location, Options{})
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %s, want %q", location, got, want)
		}
	}
}

func TestAFileThatIsStillOpenForWritingIsNotAtRest(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	dir := t.TempDir()
	writer, err := os.Create(filepath.Join(dir, "a.yaml"))
	must(t, err)
	if moved := readDir(t, dir).ChangedPath(); moved != writer.Name() {
		t.Errorf("while it is open, %q has moved", moved)
	}
	must(t, writer.Close())
	if moved := readDir(t, dir).ChangedPath(); moved != "" {
		t.Errorf("once it is closed, %q has moved", moved)
	}
}

func TestARefusedLeaseIsNotTakenForNoWriter(t *testing.T) {
	// There are no leases on a directory, whoever asks.
	dir, err := os.Open(t.TempDir())
	must(t, err)
	defer dir.Close()
	if got := writerOf(dir); got != writerUnknown {
		t.Errorf("got %d", got)
	}
}

func TestADeleteWaitsForAWriterThatMayBeThere(t *testing.T) {
	for name, test := range map[string]struct {
		writer writer
		age    time.Duration
		waits  bool
		until  time.Time
	}{
		"none": {writer: writerAbsent},
		"one":  {writer: writerPresent, age: time.Minute, waits: true},
		"unknown, for a young file": {
			writer: writerUnknown, age: 9 * time.Second, waits: true, until: noon.Add(10 * time.Second),
		},
		"unknown, for an older one": {writer: writerUnknown, age: 10 * time.Second},
		"unknown, dated next year":  {writer: writerUnknown, age: -365 * 24 * time.Hour},
	} {
		got := waitForWriter("a.yaml", test.writer, noon, noon.Add(test.age))
		if (got != nil) != test.waits || got != nil && !got.Until.Equal(test.until) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
