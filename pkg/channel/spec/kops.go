package spec

// KOps holds the keys of a channel file's entry that channeld needs to work alongside kOps.
type KOps struct {
	// Namespace is the namespace on which kOps keeps its annotation for the addon.
	Namespace string
	ID        string
	// ManifestHash is the hash that kOps would record for the current manifest.
	ManifestHash       string
	NeedsPKI           bool
	NeedsRollingUpdate RollingUpdate

	// DeclaredHash is the manifestHash as the entry writes it. It is nil if the manifest has another hash.
	DeclaredHash *string `json:"-"`
}

// RollingUpdate names the nodes that must be replaced when an addon changes.
type RollingUpdate string

// These are the values of needsRollingUpdate.
const (
	RollControlPlane RollingUpdate = "control-plane"
	RollWorkers      RollingUpdate = "workers"
	RollAll          RollingUpdate = "all"
)

// IsRecordedAs reports whether an id and a manifestHash from kOps' annotation describe the
// current addon. kOps records the entry's hash as it is written, even if the hash is empty.
func (k *KOps) IsRecordedAs(id, manifestHash string) bool {
	if id != k.ID {
		return false
	}
	return manifestHash == k.ManifestHash || k.DeclaredHash != nil && manifestHash == *k.DeclaredHash
}
