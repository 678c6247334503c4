package channel_test

import (
	"context"
	"errors"
	"testing"
	"testing/fstest"
	"time"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

const splitHeader = "metadata: {annotations: {channeld.io/split: resources}}\n"

func TestAChannelIsIncompleteIfItsKustomizationFailsBeforeItListsItsParts(t *testing.T) {
	const k = "kustomization.yaml"
	for name, test := range map[string]struct {
		files      tree
		incomplete bool
	}{
		"a syntax error":          {tree{k: splitHeader + "resources: [a"}, true},
		"an unknown key":          {tree{k: splitHeader + "resourses: [a]"}, true},
		"a bad annotation":        {tree{k: "metadata: {annotations: {channeld.io/split: all}}\nresources: [a]"}, true},
		"an empty file":           {tree{k: ""}, true},
		"a dangling link":         {tree{k: "-> nowhere"}, true},
		"it builds":               {tree{k: splitHeader + "resources: [a.yaml]", "a.yaml": cm("a")}, false},
		"a part is broken":        {tree{k: splitHeader + "resources: [a]", "a/" + k: "{"}, false},
		"a patch is missing":      {tree{k: splitHeader + "patches: [{path: p.yaml}]"}, false},
		"it has no parts":         {tree{k: "resources: [missing.yaml]"}, false},
		"it is only in one addon": {tree{"a/" + k: "{"}, false},
	} {
		c, err := channel.Load(t.Context(), test.files.write(t, t.TempDir()), "source", channel.Options{})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		// Without variables or charts, only Incomplete makes the two digests differ.
		if c.Incomplete != test.incomplete || (c.Digest != c.Revision) != test.incomplete {
			t.Errorf("%s: Incomplete is %t, with digest %s and revision %s", name, c.Incomplete, c.Digest, c.Revision)
		}
	}
}

func TestAChannelIsIncompleteOnlyDuringTheFirstBuildOfItsKustomization(t *testing.T) {
	files := fstest.MapFS{"kustomization.yaml": {Data: []byte(splitHeader + "resources: ['https://h/r.git//dns']")}}
	repository := tree{"dns/kustomization.yaml": "resources: [a.yaml]", "dns/a.yaml": cm("a")}
	options := serving(t, map[string]tree{"/r.git": repository})
	fetch, mayFetch := options.Fetch, make(chan struct{})
	options.Fetch = func(ctx context.Context, need channel.Need) (*channel.Remote, error) {
		<-mayFetch
		return fetch(ctx, need)
	}
	ready := make(chan struct{}, 1)
	options.Cache, options.Name = &channel.Cache{}, "source"
	options.Cache.SetTimeout(time.Nanosecond, func() { ready <- struct{}{} })
	load := func() *channel.Channel {
		c, err := channel.Load(t.Context(), files, ".", options)
		if err != nil {
			t.Fatal(err)
		}
		return c
	}

	if c := load(); !c.Incomplete || !errors.Is(c.Err(), spec.ErrStillLoading) {
		t.Errorf("during the first build, Incomplete is %t for %s", c.Incomplete, describe(c, nil))
	}
	close(mayFetch)
	<-ready
	if c := load(); c.Incomplete || describe(c, nil) != "dns(a)" {
		t.Errorf("after the first build, Incomplete is %t for %s", c.Incomplete, describe(c, nil))
	}

	// The next build waits for another repository, and the parts of the first build are used meanwhile.
	files["kustomization.yaml"].Data = []byte(splitHeader + "resources: ['https://h/slow.git//dns']")
	slow := make(chan struct{})
	options.Fetch = func(ctx context.Context, need channel.Need) (*channel.Remote, error) {
		if need.URL.Path == "/slow.git" {
			<-slow
		}
		return fetch(ctx, need)
	}
	if c := load(); c.Incomplete || describe(c, nil) != "dns(a)" || !c.Addons[0].Loading {
		t.Errorf("during a later build, Incomplete is %t for %s", c.Incomplete, describe(c, nil))
	}
	close(slow)
	<-ready
}
