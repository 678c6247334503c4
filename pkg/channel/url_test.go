package channel_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"channeld.io/channeld/pkg/address"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

func pack(t testing.TB, files tree) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	global := &tar.Header{
		Typeflag:   tar.TypeXGlobalHeader,
		Name:       "pax_global_header",
		PAXRecords: map[string]string{"comment": "commit"},
	}
	errs := []error{archive.WriteHeader(global)}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header, text := &tar.Header{Name: name, Mode: 0o644}, files[name]
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			header.Typeflag, header.Linkname, text = tar.TypeSymlink, target, ""
		}
		header.Size = int64(len(text))
		errs = append(errs, archive.WriteHeader(header))
		_, err := archive.Write([]byte(text))
		errs = append(errs, err)
	}
	if err := errors.Join(append(errs, archive.Close())...); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func zip(t testing.TB, data []byte) []byte {
	t.Helper()
	var zipped bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed) // the level is valid
	if _, err := writer.Write(data); err != nil || writer.Close() != nil {
		t.Fatal(err)
	}
	return zipped.Bytes()
}

func loadURL(ctx context.Context, data []byte, served map[string]string) string {
	location := &url.URL{Scheme: "https", Host: "example.invalid", Path: "/x/platform.yaml"}
	fetch := func(_ context.Context, need channel.Need) (*channel.Remote, error) {
		if text, found := served[need.URL.String()]; found {
			return &channel.Remote{Data: []byte(text)}, nil
		}
		return nil, fmt.Errorf("no %s", need.URL)
	}
	from := address.Address{Kind: address.HTTP, URL: location}
	return describe(channel.LoadRemote(ctx, from, &channel.Remote{Data: data}, channel.Options{Fetch: fetch}))
}

func TestAURLIsAChannelAManifestOrAnArchive(t *testing.T) {
	served := map[string]string{
		"https://example.invalid/x/a/1.yaml": "\n" + cm("a") + "\n",
		"https://other.invalid/b.yaml":       cm("b"),
	}
	whole := zip(t, pack(t, tree{"a.yaml": cm("a"), "b.yaml": cm("b")}))
	for name, test := range map[string]struct{ data, want string }{
		"one manifest": {cm("a"), "platform(a)"},
		"relative and absolute": {
			addons("name: a, manifest: a/1.yaml", "name: b, manifest: 'https://other.invalid/b.yaml'"),
			"a(a) b(b)",
		},
		"a hash that matches": {
			addons(fmt.Sprintf("manifest: a/1.yaml, manifestHash: %x", sha256.Sum256([]byte(cm("a"))))),
			"platform(a)",
		},
		"half published":       {addons("manifest: a/1.yaml, manifestHash: a" + strings.Repeat("0", 63)), "half published"},
		"another kind of hash": {addons("manifest: a/1.yaml, manifestHash: abc"), "platform(a)"},
		"a local file":         {addons("manifest: 'file:///etc/passwd'"), "nothing remote can name"},
		"an absolute path":     {addons("manifest: /etc/passwd"), "no https://example.invalid/etc/passwd"},

		"an archive": {string(whole), "a(a) b(b)"},
		"a forge's archive": {
			string(zip(t, pack(t, tree{"repo-abc/a.yaml": cm("a"), "repo-abc/b/b.yaml": "-> ../a.yaml", "._repo-abc": "x"}))),
			"a(a) b(a)",
		},
		"an archive of .": {string(zip(t, pack(t, tree{"./": "", "./dns/a.yaml": cm("a")}))), "dns(a)"},
		"a channel in one": {
			string(zip(t, pack(t, tree{"c.yaml": addons("manifest: a/1.yaml"), "a/1.yaml": cm("a")}))),
			"platform(a)",
		},
		"half an archive":   {string(whole[:len(whole)-6]), "damaged archive"},
		"an entry outside":  {string(zip(t, pack(t, tree{"../a.yaml": cm("a")}))), "lies outside the archive's tree"},
		"an absolute entry": {string(zip(t, pack(t, tree{"/a.yaml": cm("a")}))), "lies outside the archive's tree"},
		"a link outside":    {string(zip(t, pack(t, tree{"a.yaml": "-> ../../etc/passwd"}))), "leads outside the source"},
		"an absolute link":  {string(zip(t, pack(t, tree{"a.yaml": "-> /etc/passwd"}))), "leads nowhere"},
		"entries under links": {
			string(zip(t, pack(t, tree{"a": "-> a", "a/b/c.yaml": cm("a")}))),
			"both a file and a directory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := loadURL(t.Context(), []byte(test.data), served); !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAnArchiveBombIsRefused(t *testing.T) {
	// A gzip stream may have many members, so one entry is compressed once and repeated.
	entry := pack(t, tree{"a.yaml": strings.Repeat("#", manifest.MaxFileSize)})
	bomb := bytes.Repeat(zip(t, entry[:len(entry)-1024]), 100)
	if got := loadURL(t.Context(), bomb, nil); !strings.Contains(got, "limit of 256 MiB") {
		t.Error(got)
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(pack(f, tree{"r/a.yaml": cm("a"), "r/b": "-> .", "r/c/.channeldignore": "*"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		loadsAlike(t, zip(t, data))
	})
}

func FuzzChannelFile(f *testing.F) {
	const prune = "prune: {kinds: [{kind: A, labelSelector: a=b}]}"
	const entry = `name: a, manifest: a/1.yaml, kubernetesVersion: ">=1.30", dependsOn: [b], ` + prune
	f.Add([]byte(addons(entry, "<<: {name: b}")))
	f.Fuzz(loadsAlike)
}

// loadsAlike checks what every delete rests on: that two loads of the same bytes agree.
func loadsAlike(t *testing.T, data []byte) {
	if first, second := loadURL(t.Context(), data, nil), loadURL(t.Context(), data, nil); first != second {
		t.Fatalf("first %s, then %s", first, second)
	}
}
