package applier

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func decodeObject(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	fields, _ := decode(t, text).(map[string]any)
	return &unstructured.Unstructured{Object: fields}
}

func TestAFieldGoesOnlyIfItHasLeftTheManifest(t *testing.T) {
	for name, test := range map[string]struct {
		last, next, live, theirs string
		want                     []string
	}{
		"one that somebody has taken over": {
			last: "data: {a: x, b: x}", next: "data: {a: x}", live: "data: {a: x, b: z}",
			theirs: `{"f:data": {"f:b": {}}}`, want: []string{".data.b"},
		},
		"one that was never declared": {
			last: "data: {a: x}", next: "{}", live: "data: {a: x, b: z}",
			theirs: `{"f:data": {"f:b": {}}}`,
		},
		"what somebody has added to an item that leaves": {
			last:   "spec: {env: [{name: a}, {name: b}]}",
			next:   "spec: {env: [{name: b}]}",
			live:   "spec: {env: [{name: a, value: x}, {name: b}]}",
			theirs: `{"f:spec": {"f:env": {"k:{\"name\":\"a\"}": {"f:value": {}}}}}`,
			want:   []string{`.spec.env[name="a"].value`},
		},
		"somebody's item in a list that leaves": {
			last: "spec: {env: [{name: a}]}", next: "spec: {}", live: "spec: {env: [{name: a}, {name: b}]}",
			theirs: `{"f:spec": {"f:env": {"k:{\"name\":\"b\"}": {"f:name": {}}}}}`,
		},
		"an alias that the server would refill it from": {
			last:   "spec: {serviceAccountName: a}",
			next:   "spec: {}",
			live:   "spec: {serviceAccountName: a, serviceAccount: a}",
			theirs: `{"f:spec": {"f:serviceAccountName": {}}}`,
			want:   []string{".spec.serviceAccount", ".spec.serviceAccountName"},
		},
	} {
		const metadata = "metadata: {managedFields: [{manager: other, operation: Update, fieldsV1: %s}]}\n"
		current := decodeObject(t, fmt.Sprintf(metadata, test.theirs)+test.live)
		previous := parseDeclared(declaredIn(decodeObject(t, test.last).Object).String())
		var got []string
		for field := range compare(current, decodeObject(t, test.next), previous).dropped().All() {
			got = append(got, field.String())
		}
		slices.Sort(got)
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestTheStoredDigestsOfFieldsNeverChange(t *testing.T) {
	const stored = "BDsuEwUTNhp0OEIbXkmj"
	if got := declaredIn(decodeObject(t, "spec: {ports: [{port: 80, name: web}]}").Object).String(); got != stored {
		t.Errorf("got %s", got)
	}
	for _, damaged := range []string{"", "!", "AAAAAA=="} {
		if parseDeclared(damaged) != nil {
			t.Errorf("%q is taken for a list of fields", damaged)
		}
	}
}
