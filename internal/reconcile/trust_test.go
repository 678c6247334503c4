package reconcile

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
func TestTheDigestsOfFormat1StillVouchForItsObjects(t *testing.T) {
	text, err := os.ReadFile("../../testdata/format1/stored.yaml")
	var stored unstructured.UnstructuredList
	if err != nil || yaml.Unmarshal(text, &stored) != nil {
		t.Fatal("the fixture cannot be read: ", err)
	}
	p := &pass{Engine: &Engine{}, state: &record.State{}}
	state, _, _ := unstructured.NestedString(stored.Items[1].Object, "data", "state")
	if err := json.Unmarshal([]byte(state), p.state); err != nil {
		t.Fatal(err)
	}
	for _, object := range stored.Items[2:] {
		p.before = append(p.before, live.Summarize(object.GroupVersionKind().GroupKind(), &object))
	}
	// The create-only object needs no trust.
	if p.seedTrust(); len(p.trust.prints) != len(p.before)-1 {
		t.Errorf("%d of %d objects are trusted", len(p.trust.prints), len(p.before))
	}
}
