package kustomize

import (
	"io/fs"
	"path"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
)

// view knows which files one build can see, and what each file is used for. Besides the files of
// the source, these are files that exist only in memory. All maps are keyed by real path.
type view struct {
	job *render.Job
	// dir is the directory of the top kustomization.
	dir files.Place

	// charts holds the objects of each rendered chart, as a file of resources.
	charts map[string][]byte
	// downloads holds the remote files that were fetched by themselves.
	downloads map[string]download
	// manifests holds the files that kustomize will parse as YAML, each with the key that names
	// the file, such as "resources". The key is empty for a kustomization.
	manifests map[string]string
	// secretEnvs holds the env files of secret generators.
	secretEnvs sets.Set[string]
}

// download is a remote file that has been fetched by itself.
type download struct {
	shown string
	data  []byte
}

func newView(job *render.Job, dir files.Place) *view {
	return &view{
		job:        job,
		dir:        dir,
		charts:     map[string][]byte{},
		downloads:  map[string]download{},
		manifests:  map[string]string{},
		secretEnvs: sets.New[string](),
	}
}

// find returns the place for one of kustomize's absolute paths.
func (v *view) find(name string) (files.Place, error) {
	if file := path.Join(".", name); v.charts[file] != nil || v.downloads[file].shown != "" {
		return files.Place{Real: file}, nil
	}
	at, err := v.job.Inputs.Locate(files.Root(), name)
	if err != nil {
		return at, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return at, nil
}

// read returns a download or a file of the source, which is not decrypted.
func (v *view) read(file files.Place) ([]byte, error) {
	if download, isDownload := v.downloads[file.Real]; isDownload {
		return download.data, nil
	}
	return v.job.Inputs.Read(file)
}

// shown returns the name that messages use for a real path.
func (v *view) shown(realPath string) string {
	if download, isDownload := v.downloads[realPath]; isDownload {
		return download.shown
	}
	if shown, isRemote := v.job.Load.Files.ShownRemote(realPath); isRemote {
		return shown
	}
	return path.Join(v.dir.Shown, v.dir.PathTo(realPath))
}

func (v *view) isManifest(file files.Place) bool {
	_, named := v.manifests[file.Real]
	return named || IsKustomization(file.Real)
}

// fileSystem gives kustomize a view.
type fileSystem struct {
	// FileSystem is empty. It supplies the methods of the interface that a build never calls.
	filesys.FileSystem
	view     *view
	readFile func(name string) ([]byte, error)
}

func newFileSystem(view *view, readFile func(string) ([]byte, error)) fileSystem {
	return fileSystem{filesys.MakeFsInMemory(), view, readFile}
}

func (f fileSystem) ReadFile(name string) ([]byte, error) { return f.readFile(name) }

func (f fileSystem) Exists(name string) bool {
	_, err := f.view.find(name)
	return err == nil
}

func (f fileSystem) IsDir(name string) bool {
	at, err := f.view.find(name)
	return err == nil && at.Mode.IsDir()
}

func (f fileSystem) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	at, err := f.view.find(name)
	if err != nil {
		return "", "", err
	}
	whole := path.Join("/", at.Real)
	if at.Mode.IsDir() {
		return filesys.ConfirmedDir(whole), "", nil
	}
	return filesys.ConfirmedDir(path.Dir(whole)), path.Base(whole), nil
}
