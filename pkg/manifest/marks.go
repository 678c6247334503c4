package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The marks that channeld puts on what it applies.
const (
	ChannelLabel = "channeld.io/channel"
	AddonLabel   = "channeld.io/addon"

	HashAnnotation = "channeld.io/hash"
	FileAnnotation = "channeld.io/file"
	// IDAnnotation holds the object's own [ID.Key]. On a copy of the object it names the original, which is how
	// channeld recognizes a copy.
	IDAnnotation = "channeld.io/id"
	// StateAnnotation holds the namespace of the channel's record. It tells apart two channels that have the same
	// name. Objects that the first release of channeld has applied may lack it.
	StateAnnotation = "channeld.io/state-namespace"
	// SharedAnnotation is "true" on an object that channeld took over only in part.
	SharedAnnotation = "channeld.io/shared"
	// FieldsAnnotation holds digests of the paths of the fields that were last applied.
	FieldsAnnotation = "channeld.io/fields"
	// ReplicasAnnotation holds the manifest's spec.replicas from the last apply at which no autoscaler overruled it.
	ReplicasAnnotation = "channeld.io/replicas"
	// CABundlesAnnotation holds digests of the caBundle values in the manifest that was last applied.
	CABundlesAnnotation = "channeld.io/ca-bundles"

	// SensitiveAnnotation lists the paths of the fields that hold sensitive values,
	// or is AllFields. See [SensitivePaths].
	SensitiveAnnotation = "channeld.io/sensitive"
	// ClaimsAnnotation is on the Secrets of a release that has generated values. It lists the name of the release,
	// and then the names, or the name prefixes, of the release's volume claims.
	ClaimsAnnotation = "channeld.io/claims"

	// RecordLabel is on the ConfigMap and the Lease that hold a channel's state.
	RecordLabel = "channeld.io/record"
)

// The keys of all marks.
var (
	MarkLabels      = []string{ChannelLabel, AddonLabel}
	MarkAnnotations = []string{
		HashAnnotation, FileAnnotation, IDAnnotation, StateAnnotation, SharedAnnotation,
		FieldsAnnotation, ReplicasAnnotation, CABundlesAnnotation, SensitiveAnnotation, ClaimsAnnotation,
	}
)

// The annotations by which people instruct channeld.
const (
	PruneAnnotation         = "channeld.io/prune"
	ApplyAnnotation         = "channeld.io/apply"
	RecreateAnnotation      = "channeld.io/recreate"
	SuspendAnnotation       = "channeld.io/suspend"
	DependsOnAnnotation     = "channeld.io/depends-on"
	IgnoreFieldsAnnotation  = "channeld.io/ignore-fields"
	SubstituteAnnotation    = "channeld.io/substitute"
	ReadyWhenAnnotation     = "channeld.io/ready-when"
	RollbackAfterAnnotation = "channeld.io/rollback-after"
	MigratesAnnotation      = "channeld.io/migrates"

	PruneKeep          = "keep"
	PruneAllow         = "allow"
	ApplyCreateOnly    = "create-only"
	ApplyMerge         = "merge"
	SubstituteDisabled = "disabled"
	ReadyAlways        = "always"
)

// Marks say which channel and addon an object belongs to, and which manifest was applied to it.
type Marks struct {
	Channel string
	Addon   string // as returned by LabelValue
	File    string
	Hash    string
	// StateNamespace is empty on an object that the first release of channeld has last changed.
	StateNamespace string
	Shared         bool
}

const createOnlyPrefix = "create-only:"

// CreateOnlyHash returns the Hash of a create-only object with the given annotations. The Hash covers only
// channeld.io/prune, because channeld updates nothing else on such an object, apart from the marks.
func CreateOnlyHash(annotations map[string]string) string {
	return createOnlyPrefix + annotations[PruneAnnotation]
}

// CreateOnly reports whether the marked object is create-only.
func (m Marks) CreateOnly() bool { return strings.HasPrefix(m.Hash, createOnlyPrefix) }

const hookPrefix = createOnlyPrefix + "hook:"

// HookHash returns the Hash of a chart's hook that was applied for a run. Between runs, a hook is treated like a
// create-only object: no change to it counts as drift.
func HookHash(run string) string { return hookPrefix + run }

// IsHook reports whether the marked object is a chart's hook.
func (m Marks) IsHook() bool { return strings.HasPrefix(m.Hash, hookPrefix) }

// BelongTo reports whether the marked object belongs to the channel with a name and with its record in a namespace.
func (m Marks) BelongTo(channel, stateNamespace string) bool {
	return m.Channel == channel && (m.StateNamespace == "" || m.StateNamespace == stateNamespace)
}

// Labels returns the marks that are labels.
func (m Marks) Labels() map[string]string {
	return map[string]string{ChannelLabel: m.Channel, AddonLabel: m.Addon}
}

// Annotations returns the marks that are annotations, for the object id.
func (m Marks) Annotations(id ID) map[string]string {
	annotations := map[string]string{HashAnnotation: m.Hash, FileAnnotation: m.File, IDAnnotation: id.Key()}
	if m.StateNamespace != "" {
		annotations[StateAnnotation] = m.StateNamespace
	}
	if m.Shared {
		annotations[SharedAnnotation] = "true"
	}
	return annotations
}

// Marked returns a copy of the object that bears the marks.
func (o *Object) Marked(m Marks) *Object {
	marked := *o
	marked.Labels = overlaid(o.Labels, m.Labels())
	marked.Annotations = overlaid(o.Annotations, m.Annotations(o.ID))
	return &marked
}

func overlaid(base, top map[string]string) map[string]string {
	merged := make(map[string]string, len(base)+len(top))
	maps.Copy(merged, base)
	maps.Copy(merged, top)
	return merged
}

var unfitForLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// LabelValue returns name if it is a valid label value. Otherwise it returns a readable substitute that no other
// name maps to.
func LabelValue(name string) string {
	if name != "" && len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	stem := unfitForLabel.ReplaceAllString(name, "-")
	return strings.TrimLeft(stem[:min(len(stem), 50)]+"-"+Hash(name)[:12], "._-")
}

// SplitList returns the items of a comma-separated annotation.
func SplitList(value string) []string {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '\n' })
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}
