package spec

// KOps holds what a channel file says of an addon for kOps' sake.
type KOps struct {
	Namespace string
	ID        string
	// ManifestHash is what kOps would record for the manifest as it now is.
	ManifestHash       string
	NeedsPKI           bool
	NeedsRollingUpdate RollingUpdate

	// DeclaredHash is the entry's own manifestHash, unless the manifest contradicts it.
	DeclaredHash *string `json:"-"`
}

// RollingUpdate names the nodes that must be replaced when an addon changes.
type RollingUpdate string

// The values of needsRollingUpdate.
const (
	RollControlPlane RollingUpdate = "control-plane"
	RollWorkers      RollingUpdate = "workers"
	RollAll          RollingUpdate = "all"
)

// IsRecordedAs reports whether an id and a manifestHash from kOps' annotation stand
// for the addon as it now is. kOps records the entry's hash as written, also none.
func (k *KOps) IsRecordedAs(id, manifestHash string) bool {
	if id != k.ID {
		return false
	}
	return manifestHash == k.ManifestHash || k.DeclaredHash != nil && manifestHash == *k.DeclaredHash
}
