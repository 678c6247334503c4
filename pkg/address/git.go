package address

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// scpLike matches git@host:path, and kustomize's git@host/path.
	scpLike = regexp.MustCompile(`^([a-zA-Z][\w.-]*)@([^/:]+)[:/]([^?]*)(?:\?(.*))?$`)
	// bareGitHub matches the only host that kustomize accepts without a scheme.
	bareGitHub = regexp.MustCompile(`(?i)^github\.com[:/]`)

	// markedEnd splits a path after a mark that ends a repository: .git, or Azure DevOps' /_git/NAME.
	markedEnd = regexp.MustCompile(`^(.*?(?:\.git|/_git/[^/]+))(/.*)?$`)
	fileName  = regexp.MustCompile(`(?i)\.(ya?ml|json|tar\.gz|tgz)$`)
)

// forges are the hosts at which /OWNER/NAME is known to be a repository.
var forges = []string{"github.com", "gitlab.com", "bitbucket.org", "codeberg.org"}

// IsRemoteResource reports whether kustomize would download or clone an item of a kustomization's resources.
func IsRemoteResource(text string) bool {
	return IsRemote(text) || bareGitHub.MatchString(text) || scpLike.MatchString(text)
}

// ParseResource reads an item of a kustomization's resources. It knows kustomize's
// shorter forms too, such as github.com/OWNER/NAME/FOLDER?ref=v1.
func ParseResource(text string) (Address, error) {
	return parse(bareGitHub.ReplaceAllString(strings.TrimPrefix(text, "git::"), "git::https://github.com/"), true)
}

// scpURL converts a match of scpLike. The path stays relative, so the server resolves it from the user's home
// directory.
func scpURL(match []string) *url.URL {
	return &url.URL{Scheme: "ssh", User: url.User(match[1]), Host: match[2], Path: match[3], RawQuery: match[4]}
}

func refOf(location *url.URL) string {
	return cmp.Or(location.Query().Get("ref"), location.Query().Get("version"))
}

// isRepository reports whether an http(s) URL names a git repository, and not a file.
func isRepository(location *url.URL, inKustomization bool) bool {
	whole := strings.TrimRight(location.Path, "/")
	repository, _, hasFolder := strings.Cut(whole, "//")
	marked := markedEnd.FindStringSubmatch(repository)
	onForge := slices.Contains(forges, strings.ToLower(location.Host))
	isDownload := strings.Contains(whole, "/raw") || strings.Contains(whole, "/releases/")
	switch {
	case marked != nil && marked[2] == "", onForge && strings.Count(repository, "/") == 2:
		return true
	case hasFolder && refOf(location) != "":
		return true
	case !inKustomization || fileName.MatchString(whole) || isDownload:
		return false
	}
	return marked != nil || hasFolder || onForge || refOf(location) != ""
}

func parseGit(location *url.URL, inKustomization bool) (Address, error) {
	repository := *location
	repository.RawQuery, repository.RawPath, repository.Fragment = "", "", ""
	var dir string
	repository.Path, dir = splitFolder(location, inKustomization)
	a := Address{Kind: Git, URL: &repository, Ref: refOf(location)}

	hasBadQuery := location.RawQuery != "" && len(location.Query()) == 0
	// Refuse unknown keys, because a misspelt ref= would silently select the default branch.
	for key := range location.Query() {
		if !slices.Contains([]string{"ref", "version", "timeout", "submodules"}, key) {
			return Address{}, fmt.Errorf("%s: the query of a git URL has only ref=BRANCH, TAG or COMMIT", a)
		}
	}
	switch {
	case location.Fragment != "" || hasBadQuery || location.Query().Has("ref") && a.Ref == "":
		return Address{}, fmt.Errorf("%s: name a branch, a tag or a commit as in ?ref=main", a)
	case a.IsLocal() && location.Host != "":
		return Address{}, fmt.Errorf("%s: write file:// and then an absolute path", a)
	case strings.Trim(repository.Path, "/") == "" || strings.HasPrefix(repository.Path, "-"):
		return Address{}, fmt.Errorf("%s: this names no repository", a)
	}
	return a.in(dir)
}

// splitFolder returns the path of the repository, and the path of the folder within the repository.
func splitFolder(location *url.URL, inKustomization bool) (repository, dir string) {
	whole := strings.TrimRight(location.Path, "/")
	if repository, dir, found := strings.Cut(whole, "//"); found {
		return repository, dir
	}
	if marked := markedEnd.FindStringSubmatch(whole); marked != nil {
		return marked[1], marked[2]
	}
	// If nothing marks the end of the repository, kustomize takes the first two elements of the path.
	elements := strings.SplitN(strings.TrimPrefix(whole, "/"), "/", 3)
	if inKustomization && location.Scheme != "file" && len(elements) == 3 {
		return strings.TrimSuffix(whole, "/"+elements[2]), elements[2]
	}
	return whole, ""
}
