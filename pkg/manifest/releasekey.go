package manifest

import "strings"

// ReleaseKey identifies a Helm release in a cluster, as NAMESPACE/NAME. Records store it.
type ReleaseKey string

// NewReleaseKey returns the key of the release with a name in a namespace.
func NewReleaseKey(namespace, name string) ReleaseKey { return ReleaseKey(namespace + "/" + name) }

// Namespace returns the release's namespace.
func (k ReleaseKey) Namespace() string {
	namespace, _ := k.split()
	return namespace
}

// Name returns the release's name, which is unique in its namespace.
func (k ReleaseKey) Name() string {
	_, name := k.split()
	return name
}

func (k ReleaseKey) split() (namespace, name string) {
	namespace, name, _ = strings.Cut(string(k), "/")
	return namespace, name
}
