package rollback

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"channeld.io/channeld/internal/reconcile/plan"
	"channeld.io/channeld/internal/reconcile/rollback/kept"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

func contentOf(t *testing.T, text string, added ...int) *kept.Content {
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
	return kept.ContentOf(addon, ids)
}

func TestARollbackLeavesWhatCannotBeTakenBack(t *testing.T) {
	const common = `{apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {a: VALUE}};
{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: hunter2}};
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {a: VALUE}};
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: hook},
  webhooks: [{name: a, clientConfig: {caBundle: VALUE, url: VALUE}}]}`
	good := contentOf(t, strings.ReplaceAll(common, "VALUE", "old"))
	bad := contentOf(t, strings.ReplaceAll(common, "VALUE", "new")+`;
{apiVersion: v1, kind: ConfigMap, metadata: {name: added}};
{apiVersion: v1, kind: Namespace, metadata: {name: new}};
{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}}`, 4, 5)

	objects, takenBack, err := Retreat{To: good, Later: []*kept.Content{bad}}.Objects()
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
	const want = "[map[a:old] <nil> <nil> [map[clientConfig:map[caBundle:new url:old] name:a]]] " +
		"[key migrate adopted new] [ConfigMap added]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if objects[0].Digest != good.Objects[0].Digest || objects[3].Digest == good.Objects[3].Digest {
		t.Error("a digest does not follow its content")
	}
	if stored, _ := json.Marshal(good); bytes.Contains(stored, []byte("hunter2")) {
		t.Error("a Secret's value is kept")
	}
}
