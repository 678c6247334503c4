package arrival

import (
	"slices"
	"testing"

	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
)

func TestARecordedAddonIsUnknownWhileTheListOfAddonsIsIncomplete(t *testing.T) {
	state := &record.State{Addons: map[string]*record.Addon{"cni": {Name: "cni"}, "dns": {Name: "dns"}}}
	for name, test := range map[string]struct {
		incomplete, loading bool
		// want has a line for each addon, with its error.
		want []string
	}{
		"the list is complete": {want: []string{"dns"}},
		"the overlay is being built": {
			incomplete: true,
			loading:    true,
			want:       []string{"addon cni is still being fetched or built", "dns"},
		},
		"the overlay is broken": {
			incomplete: true,
			want:       []string{"addon cni is not known while the source's kustomization does not build", "dns"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			rendered := []*channel.Addon{{Name: "dns", Label: "dns", Loading: test.loading}}
			loaded := &channel.Channel{Addons: rendered, Incomplete: test.incomplete}
			var got []string
			for _, addon := range withUnknownAddons(loaded, state).Addons {
				if addon.Err != nil {
					got = append(got, addon.Err.Error())
				} else {
					got = append(got, addon.Name)
				}
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("the addons are %q, want %q", got, test.want)
			}
			if len(loaded.Addons) != 1 {
				t.Error("the loaded channel, which other goroutines read, has been changed")
			}
		})
	}
}
