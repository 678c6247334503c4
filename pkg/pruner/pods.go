package pruner

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// usedByPod holds a ConfigMap or a Secret without which a Pod that stays could
// not restart.
func usedByPod(ctx context.Context, q *inquiry, object *cluster.Object) (string, error) {
	if kind := object.GroupKind(); kind != manifest.ConfigMap && kind != manifest.Secret {
		return "", nil
	}
	users, err := q.podUses.get(object.Namespace, func() (map[manifest.ID][]*cluster.Object, error) {
		return q.readPods(ctx, object.Namespace)
	})
	if err != nil {
		return "", err
	}
	var staying []manifest.ID
	for _, pod := range users[object.ID] {
		if goes, err := q.collected(ctx, pod, 0); err != nil {
			return "", err
		} else if !goes {
			staying = append(staying, pod.ID)
		}
	}
	if len(staying) == 0 {
		return "", nil
	}
	return "is still used by " + some(staying), nil
}

// readPods maps each ConfigMap and Secret to the unfinished Pods that use it.
func (q *inquiry) readPods(ctx context.Context, namespace string) (map[manifest.ID][]*cluster.Object, error) {
	users := map[manifest.ID][]*cluster.Object{}
	query := cluster.Query{Kind: manifest.Pod, Namespace: namespace, Fields: "status.phase!=Succeeded,status.phase!=Failed", Content: true, PageSize: 200}
	_, err := q.Lister.Visit(ctx, query, func(live metav1.Object) error {
		pod, used := cluster.Describe(manifest.Pod, live), sets.New[manifest.ID]()
		if whole, ok := live.(*unstructured.Unstructured); ok {
			findReferences("spec", whole.Object["spec"], func(kind schema.GroupKind, name string) {
				used.Insert(manifest.NewID(kind, namespace, name))
			})
		}
		for id := range used {
			users[id] = append(users[id], pod)
		}
		return nil
	})
	return users, err
}

// referenceFields are the fields of a Pod's spec, at any depth, whose name
// names a ConfigMap or a Secret.
var referenceFields = map[string]schema.GroupKind{
	"configMap":            manifest.ConfigMap,
	"configMapRef":         manifest.ConfigMap,
	"configMapKeyRef":      manifest.ConfigMap,
	"secret":               manifest.Secret,
	"secretRef":            manifest.Secret,
	"secretKeyRef":         manifest.Secret,
	"imagePullSecrets":     manifest.Secret,
	"nodePublishSecretRef": manifest.Secret,
}

func findReferences(field string, value any, found func(kind schema.GroupKind, name string)) {
	switch value := value.(type) {
	case string:
		if field == "secretName" {
			found(manifest.Secret, value)
		}
	case []any:
		for _, item := range value {
			findReferences(field, item, found)
		}
	case map[string]any:
		if name, named := value["name"].(string); named && !referenceFields[field].Empty() {
			found(referenceFields[field], name)
		}
		for key, child := range value {
			findReferences(key, child, found)
		}
	}
}
