package helm

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/pkg/manifest"
)

func TestACallGetsTheValueWhoseHomeItFills(t *testing.T) {
	const first, second, longer = "a.yaml randAlpha 000000000000 1", "a.yaml randAlpha 000000000000 2", "a.yaml randAlpha 111111111111 1"
	saved := homes{first: {"bob"}, second: {"carol"}}
	anew := func(call string, fields ...string) string { return call + " " + manifest.Hash(fields...)[:8] }
	for name, test := range map[string]struct {
		probed homes
		want   map[string]string
	}{
		"as before":          {homes{first: {"bob", "copy"}, second: {"carol"}}, map[string]string{first: first, second: second}},
		"one has left":       {homes{first: {"carol"}}, map[string]string{first: second}},
		"one comes first":    {homes{first: {"alice"}, second: {"bob"}}, map[string]string{first: anew(first, "alice"), second: first}},
		"one is thrown away": {homes{first: {}, second: {"carol"}}, map[string]string{first: first, second: second}},
		"one is hashed":      {homes{first: {}, second: {"bob"}}, map[string]string{first: anew(first), second: first}},
		"of another length":  {homes{longer: {"bob"}}, map[string]string{longer: longer}},
	} {
		if diff := cmp.Diff(test.want, saved.assign(test.probed)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
