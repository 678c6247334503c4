package helm

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/pkg/manifest"
)

func TestACallGetsTheValueWhoseHomeItFills(t *testing.T) {
	const (
		first  = "a.yaml randAlpha 000000000000 1"
		second = "a.yaml randAlpha 000000000000 2"
		longer = "a.yaml randAlpha 111111111111 1"
	)
	saved := homes{first: {"bob"}, second: {"carol"}}
	anew := func(call string, fields ...string) string { return call + " " + manifest.Hash(fields...)[:8] }
	for name, test := range map[string]struct {
		probed homes
		want   map[string]string
	}{
		"as before": {
			homes{first: {"bob", "copy"}, second: {"carol"}},
			map[string]string{first: first, second: second},
		},
		"one has left": {homes{first: {"carol"}}, map[string]string{first: second}},
		"one comes first": {
			homes{first: {"alice"}, second: {"bob"}},
			map[string]string{first: anew(first, "alice"), second: first},
		},
		"one is thrown away": {homes{first: {}, second: {"carol"}}, map[string]string{first: first, second: second}},
		"one is hashed":      {homes{first: {}, second: {"bob"}}, map[string]string{first: anew(first), second: first}},
		"of another length":  {homes{longer: {"bob"}}, map[string]string{longer: longer}},
	} {
		if diff := cmp.Diff(test.want, saved.assign(test.probed)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestAValuesHomesAreTheFieldsThatContainIt(t *testing.T) {
	const password, short = "a.yaml randAlpha 000000000000 1", "a.yaml randAlpha 111111111111 1"
	objects, err := manifest.Parse("a.yaml", []byte(`
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {url: "db://Password@db", other: abc}}
---
apiVersion: v1
kind: Pod
metadata: {name: web-password}
spec: {containers: [{name: web, env: [{name: KEY, value: UGFzc3dvcmQ=}]}]}
`))
	if err != nil {
		t.Fatal(err)
	}
	got := homesIn(objects, byKey{password: []byte(`"Password"`), short: []byte(`"abc"`)})
	want := homes{password: {
		"Pod/web-*.metadata.name",
		"Pod/web-*.spec.containers[web].env[KEY].value",
		"Secret/db.data.url",
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if !got.holds("Secret", "db") || got.holds("Secret", "d") {
		t.Error("the wrong Secret is a home")
	}
}

func TestAValueStraysIfItIsSeenInAnotherHome(t *testing.T) {
	saved := homes{"first": {"bob", "copy"}, "second": {"carol"}}
	for name, test := range map[string]struct {
		seen   homes
		strays bool
	}{
		"at home":                    {homes{"first": {"bob"}}, false},
		"a new value in a new field": {homes{"third": {"dave"}}, false},
		"in a new field":             {homes{"first": {"alice"}}, true},
		"a new value in an old home": {homes{"third": {"carol"}}, true},
	} {
		if got := saved.strays(test.seen); got != test.strays {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
