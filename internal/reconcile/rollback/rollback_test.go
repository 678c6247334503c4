package rollback

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func TestContentIsGoodOrBadByWhatHasBeenSeenOfIt(t *testing.T) {
	// A look every 10 s: h is healthy, ? unknown, D degraded, a digit unhealthy at that stage, and _ no look at all.
	for looks, want := range map[string]string{
		"1hhhhh":     "good",
		"hhhh":       "",
		"hhh1hhh":    "",
		"hh??h":      "good",
		"hhhh??":     "",
		"11111":      "bad",
		"1111":       "",
		"111222333":  "",
		"hD":         "bad",
		"11h11h1":    "bad",
		"121212":     "bad",
		"11??????11": "",
		"1________1": "",
	} {
		r := &record.Rollback{After: 40 * time.Second, Trial: &record.Trial{}}
		var verdict Verdict
		for i, sign := range looks {
			look := Look{Condition: Unhealthy, Cause: "x", Stage: string(sign)}
			if condition, special := map[rune]Condition{'h': Healthy, '?': Unknown, 'D': Degraded}[sign]; special {
				look.Condition = condition
			}
			if sign != '_' {
				verdict = Judge(r, verdict.Stopwatch, look, noon.Add(time.Duration(i)*10*time.Second))
				r.Trial = &record.Trial{HealthySince: verdict.HealthySince}
			}
		}
		if verdict.Good != (want == "good") || (verdict.Bad != "") != (want == "bad") {
			t.Errorf("%s gives %+v, want %q", looks, verdict, want)
		}
	}
}

func describe(r *record.Rollback) string {
	if r == nil {
		return "none"
	}
	text := "good"
	for _, good := range r.Good {
		text += " " + good.Content
	}
	if r.Trial != nil {
		text += ", trial " + r.Trial.Content
	}
	if r.Back != nil {
		text += ", back at " + r.Back.To.Content
	}
	return text
}

func TestARollbackLastsUntilTheContentChangesOrARetry(t *testing.T) {
	one, two := record.Kept{Content: "1"}, record.Kept{Content: "2"}
	good := record.Rollback{After: time.Minute, Good: []record.Kept{two, one}}
	trial := good
	trial.Trial = &record.Trial{Kept: record.Kept{Content: "4"}, Failed: []string{"3"}}
	back, byHand := RolledBack(trial, record.Back{To: two, From: "4"}), RolledBack(good, record.Back{To: one, From: "2"})
	has := func(content string) Arrival {
		return Arrival{Addon: &channel.Addon{Content: content}, Default: time.Minute}
	}
	for name, test := range map[string]struct {
		before  *record.Rollback
		arrival Arrival
		want    string
	}{
		"the same content":         {back, has("4"), "good 2 1, trial 4, back at 2"},
		"one that has failed too":  {back, has("3"), "good 2 1, trial 4, back at 2"},
		"a fix":                    {back, has("5"), "good 2 1, trial 4"},
		"a revert":                 {back, has("2"), "good 2 1"},
		"a retry":                  {back, Arrival{Addon: has("4").Addon, Default: time.Minute, Retry: true}, "good 2 1, trial 4"},
		"a broken source":          {back, Arrival{Addon: &channel.Addon{Err: errors.New("broken")}}, "good 2 1, trial 4, back at 2"},
		"no flag":                  {back, Arrival{Addon: has("4").Addon}, "good 2 1, trial 4, back at 2"},
		"no flag, and a change":    {&good, Arrival{Addon: has("5").Addon}, "good 2 1"},
		"never":                    {&good, Arrival{Addon: &channel.Addon{Content: "5", Settings: spec.Settings{Rollback: spec.Rollback{After: new(time.Duration)}}}}, "none"},
		"no flag, and no change":   {&good, Arrival{Addon: has("2").Addon}, "good 2 1"},
		"the addon leaves":         {back, Arrival{}, "none"},
		"a fix after one by hand":  {byHand, has("5"), "good 1"},
		"the same after a by-hand": {byHand, has("2"), "good 2 1, back at 1"},
	} {
		if got := describe(OnArrival(test.before, test.arrival)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func contentOf(t *testing.T, text string, added ...int) *Content {
	t.Helper()
	objects, err := manifest.Parse("a.yaml", []byte(strings.ReplaceAll(text, ";", "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	addon := &plan.Addon{}
	for _, object := range objects {
		addon.Objects = append(addon.Objects, &plan.Object{Declaration: channel.Declaration{Object: object}})
	}
	var ids []manifest.ID
	for _, index := range added {
		ids = append(ids, objects[index].ID)
	}
	return ContentOf(addon, ids)
}

func TestARollbackLeavesWhatCannotBeTakenBack(t *testing.T) {
	const common = `{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {a: VALUE}};
{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: hunter2}};
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {a: VALUE}};
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook}, webhooks: [{name: a, clientConfig: {caBundle: VALUE, url: VALUE}}]}`
	good := contentOf(t, strings.ReplaceAll(common, "VALUE", "old"))
	bad := contentOf(t, strings.ReplaceAll(common, "VALUE", "new")+`;
{apiVersion: v1, kind: ConfigMap, metadata: {name: added}};
{apiVersion: v1, kind: Namespace, metadata: {name: new}};
{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}`, 4, 5)

	objects, takenBack, err := Retreat{To: good, Later: []*Content{bad}}.Objects()
	if err != nil {
		t.Fatal(err)
	}
	var applied, left []string
	for _, object := range objects {
		if object.Skip == "" {
			applied = append(applied, fmt.Sprint(object.Unstructured().Object["data"], object.Unstructured().Object["webhooks"]))
		} else {
			left = append(left, object.Name)
		}
	}
	got := fmt.Sprint(applied, left, takenBack.UnsortedList())
	if want := "[map[a:old] <nil> <nil> [map[clientConfig:map[caBundle:new url:old] name:a]]] [key migrate adopted new] [ConfigMap added]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if objects[0].Digest != good.Objects[0].Digest || objects[3].Digest == good.Objects[3].Digest {
		t.Error("a digest does not follow its content")
	}
	if stored, _ := json.Marshal(good); bytes.Contains(stored, []byte("hunter2")) {
		t.Error("a Secret's value is kept")
	}
}
