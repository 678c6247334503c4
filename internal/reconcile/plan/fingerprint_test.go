package plan

import (
	"encoding/json"
	"os"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
)

// A cluster gives restored objects new UIDs, so only here can the stored digests
// be checked. If they changed, an upgrade of channeld would apply everything.
func TestTheDigestsOfFormat1StillMatchItsObjects(t *testing.T) {
	text, err := os.ReadFile("../../../testdata/format1/stored.yaml")
	var stored unstructured.UnstructuredList
	if err != nil || yaml.Unmarshal(text, &stored) != nil {
		t.Fatal("the fixture cannot be read: ", err)
	}
	var state record.State
	encoded, _, _ := unstructured.NestedString(stored.Items[1].Object, "data", "state")
	if err := json.Unmarshal([]byte(encoded), &state); err != nil {
		t.Fatal(err)
	}
	byAddon := map[string][]*live.Object{}
	for _, object := range stored.Items[2:] {
		summary := live.Summarize(object.GroupVersionKind().GroupKind(), &object)
		byAddon[summary.Marks().Addon] = append(byAddon[summary.Marks().Addon], summary)
	}
	undrifted := 0
	for label, own := range byAddon {
		undrifted += len(Undrifted(state.Addons[label], own, state.Jobs))
	}
	// No digest covers the create-only object.
	if want := len(stored.Items[2:]) - 1; undrifted != want {
		t.Errorf("%d objects match their digest, want %d", undrifted, want)
	}
}
