package format

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"runtime"
	"slices"
	"strings"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/kustomize"
	"channeld.io/channeld/internal/render/plain"
	"channeld.io/channeld/internal/source/filetree"
	"channeld.io/channeld/pkg/channel/spec"
)

// Detector recognizes the format of a source, for one load.
type Detector struct {
	load              *render.Load
	walker            *walker
	kubernetesVersion func(context.Context) (string, error)
}

// NewDetector returns a Detector. kubernetesVersion is channel.Options.KubernetesVersion, and may be nil.
func NewDetector(load *render.Load, kubernetesVersion func(context.Context) (string, error)) *Detector {
	parser := &plain.Parser{Intercept: interceptChannelFile}
	return &Detector{load: load, walker: newWalker(load, parser), kubernetesVersion: kubernetesVersion}
}

// Unread returns what the formats have passed over. It is complete when Format.Describe has returned.
func (d *Detector) Unread() Unread { return d.walker.unread }

// Path returns the format of the file or directory at a path. name is the name of the source.
func (d *Detector) Path(name, root string) (Format, error) {
	reader := d.load.Files
	top, err := reader.Enter(files.Root(), root)
	if err != nil {
		return nil, files.About(name, err)
	}
	if !top.Mode.IsDir() {
		data, err := reader.Read(top)
		if err != nil {
			return nil, files.About(name, err)
		}
		return d.file(name, data, origin{dir: files.Place{Shown: ".", Real: path.Dir(top.Real), Mode: fs.ModeDir}})
	}
	// In a mounted ConfigMap, the kubelet swaps ..data in one step and updates the links beside it later.
	if data, err := reader.Enter(top, "..data"); err == nil {
		top = data
	}
	top.Shown = "."
	return d.directory(name, top)
}

// Download returns the format of a source that is a single downloaded file.
func (d *Detector) Download(name string, data []byte, from *url.URL) (Format, error) {
	return d.file(name, data, origin{url: from})
}

func (d *Detector) file(name string, data []byte, from origin) (Format, error) {
	if filetree.IsArchive(data) {
		tree, err := filetree.FromArchive(data)
		if err != nil {
			return nil, files.About(name, err)
		}
		d.load.Files.ReplaceSource(tree)
		return d.directory(strings.TrimSuffix(strings.TrimSuffix(name, ".tgz"), ".tar.gz"), files.Root())
	}
	if strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz") {
		return nil, fmt.Errorf("%s: this is no archive: it may be half uploaded, or a server's page", name)
	}
	parsed := d.walker.parser.Parse(d.load, name, data)
	if file := channelFileIn(parsed); file != nil {
		return d.channelFormat(file, from), nil
	}
	return singleAddon{name: files.Stem(name), form: spec.FormFiles, renderer: plain.Parsed{Output: parsed}}, nil
}

func (d *Detector) directory(name string, top files.Place) (Format, error) {
	listing, err := d.walker.list(top, nil)
	if err != nil {
		return nil, files.About(name, err)
	}
	switch found := d.channelFiles(listing); len(found) {
	case 0:
	case 1:
		return d.channelFormat(found[0], origin{dir: top, ignore: listing.ignore}), nil
	default:
		return nil, fmt.Errorf("%s and %s are both channel files: point channeld at one", found[0].name, found[1].name)
	}
	switch whole := listing.asWhole(name).(type) {
	case nil:
		return directory{walker: d.walker, listing: listing}, nil
	case kustomize.Kustomization:
		return overlay{load: d.load, name: name, kustomization: whole}, nil
	default:
		return singleAddon{name: name, form: spec.FormBuilt, renderer: whole}, nil
	}
}

// channelFiles parses the files at the top of a source, and returns the channel files among them.
func (d *Detector) channelFiles(top listing) []*channelFile {
	found := parallel.Map(top.entries, runtime.GOMAXPROCS(0), func(e entry) *channelFile {
		if e.isFile() {
			return channelFileIn(d.walker.parser.Read(d.load, e.place))
		}
		return nil
	})
	return slices.DeleteFunc(found, func(file *channelFile) bool { return file == nil })
}

func (d *Detector) channelFormat(file *channelFile, from origin) Format {
	return channelFormat{
		file:              file,
		content:           entryContent{load: d.load, walker: d.walker, from: from},
		kubernetesVersion: d.kubernetesVersion,
	}
}
