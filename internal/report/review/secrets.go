package review

import (
	"slices"

	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// UnreadSecrets returns the outcomes for Secrets that are known without reading any Secret: the declared Secrets
// that check refuses, and the addons that leave the source and have Secrets to prune.
func UnreadSecrets(
	source *channel.Channel, recorded map[string]*record.Addon, check func(*manifest.Object) error,
) (outcomes []result.Outcome) {
	for _, addon := range source.Addons {
		for _, object := range addon.Objects {
			if object.GroupKind() != manifest.Secret || object.Skip != spec.SkippedSecret {
				continue
			}
			if err := check(object); err != nil {
				outcomes = append(outcomes, result.Outcome{
					Addon:  addon.Name,
					Object: object.ID,
					Place:  object.Position,
					Action: result.Failed,
					Reason: err.Error(),
				})
			}
		}
	}
	for _, addon := range recorded {
		_, hasSecrets := addon.Kinds[manifest.Secret.String()]
		stays := slices.ContainsFunc(source.Addons, func(declared *channel.Addon) bool { return declared.Name == addon.Name })
		if hasSecrets && !stays && !addon.Left && addon.Prune != nil {
			reason := "addon " + addon.Name + " leaves the source: " +
				"its Secrets would be pruned, unless they have moved or are held"
			outcomes = append(outcomes, result.Outcome{Addon: addon.Name, Action: result.Pending, Reason: reason})
		}
	}
	result.Sort(outcomes)
	return outcomes
}
