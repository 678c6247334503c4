package source

import (
	"os"
	"path/filepath"
	"strings"
)

// gitOperations are the files that git leaves while an operation has stopped halfway. During that time the work
// tree is in a state that nobody means to deploy.
var gitOperations = []struct{ file, name string }{
	{"rebase-merge", "rebase"},
	{"rebase-apply", "rebase"},
	{"MERGE_HEAD", "merge"},
	{"BISECT_LOG", "bisect"},
	{"CHERRY_PICK_HEAD", "cherry-pick"},
	{"REVERT_HEAD", "revert"},
}

// gitOperation names the git operation that is in progress in any work tree that contains a path, or returns "".
func gitOperation(path string) string {
	dir, err := filepath.EvalSymlinks(path)
	if path == "" || err != nil {
		return ""
	}
	for {
		state := gitDir(dir)
		for _, operation := range gitOperations {
			if _, err := os.Lstat(filepath.Join(state, operation.file)); err == nil {
				return operation.name
			}
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
		dir = filepath.Dir(dir)
	}
}

// gitDir returns the directory in which git would keep the state of a work tree. In a linked work tree or a
// submodule, .git is a file that names that directory.
func gitDir(tree string) string {
	dotGit := filepath.Join(tree, ".git")
	text, _ := os.ReadFile(dotGit) // it is more often a directory, or not there
	target, isPointer := strings.CutPrefix(strings.TrimSpace(string(text)), "gitdir: ")
	switch {
	case !isPointer:
		return dotGit
	case filepath.IsAbs(target):
		return target
	}
	return filepath.Join(tree, target)
}
