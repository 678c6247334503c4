package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"

	"channeld.io/channeld/pkg/manifest"
)

// resourceOf takes "Kind/name" or "Kind/namespace/name". The namespace is the world's unless given.
func resourceOf(w *world, ref string) (dynamic.ResourceInterface, string, error) {
	parts := strings.Split(w.expand(ref), "/")
	if len(parts) == 2 {
		parts = []string{parts[0], w.name, parts[1]}
	}
	var err error
	for range 2 {
		catalog, failure := w.admin.Catalog(w.t.Context())
		must(w.t, failure)
		kind, failure := catalog.Resolve(parts[0])
		err = failure
		if err == nil {
			resource, _ := catalog.Find(kind, "")
			id := manifest.NewID(kind, parts[1], parts[2]).InScope(resource.Namespaced, "")
			return w.admin.Objects(resource, id.Namespace), id.Name, nil
		}
		w.admin.Forget()
	}
	return nil, "", err
}

// get returns nil if there is no such object.
func (w *world) get(ref string) *unstructured.Unstructured {
	w.t.Helper()
	objects, name, err := resourceOf(w, ref)
	if err != nil {
		return nil
	}
	object, err := objects.Get(w.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(w.t, err)
	return object
}

// field returns what a JSONPath finds in an object. It returns "" if the object or the field is missing.
func (w *world) field(ref, path string) string {
	w.t.Helper()
	object := w.get(ref)
	if object == nil {
		return ""
	}
	var text bytes.Buffer
	finder := jsonpath.New(path).AllowMissingKeys(true)
	must(w.t, finder.Parse("{"+path+"}"))
	must(w.t, finder.Execute(&text, object.Object))
	return text.String()
}

func (w *world) wantField(ref, path, want string) {
	w.t.Helper()
	equal(w.t, ref+" "+path, w.field(ref, path), w.expand(want))
}

func (w *world) awaitField(ref, path, want string) {
	w.t.Helper()
	w.eventually(ref+" "+path+" is "+want, func() bool { return w.field(ref, path) == w.expand(want) })
}

func (w *world) uid(ref string) string {
	w.t.Helper()
	w.present(ref)
	return w.field(ref, ".metadata.uid")
}

func isAlive(w *world, ref string) bool {
	w.t.Helper()
	object := w.get(ref)
	return object != nil && object.GetDeletionTimestamp() == nil
}

func (w *world) present(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		if !isAlive(w, ref) {
			w.t.Fatalf("%s is missing or being deleted", w.expand(ref))
		}
	}
}

// deleted checks that objects are gone or are being deleted.
func (w *world) deleted(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		if isAlive(w, ref) {
			w.t.Fatalf("%s is still there", w.expand(ref))
		}
	}
}

func (w *world) awaitPresent(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		w.eventually(ref+" exists", func() bool { return isAlive(w, ref) })
	}
}

func (w *world) awaitGone(refs ...string) {
	w.t.Helper()
	for _, ref := range refs {
		w.eventually(ref+" is gone", func() bool { return w.get(ref) == nil })
	}
}

// apply applies documents as another field manager.
func (w *world) apply(manager string, documents ...string) {
	w.t.Helper()
	objects, err := manifest.Parse("test", []byte(w.expand(strings.Join(documents, "\n---\n"))))
	must(w.t, err)
	for _, object := range objects {
		ref := object.GroupKind().String() + "/" + object.InScope(true, w.name).Namespace + "/" + object.Name
		var client dynamic.ResourceInterface
		w.eventually(ref+" is served", func() bool {
			client, _, err = resourceOf(w, ref)
			return err == nil
		})
		_, err = client.Apply(w.t.Context(), object.Name, object.Unstructured(), metav1.ApplyOptions{
			FieldManager: manager,
			Force:        true,
		})
		must(w.t, err)
	}
}

// patch changes an object as another field manager. It sends a JSON patch if patch is a list, and otherwise a merge
// patch.
func (w *world) patch(manager, ref, patch string, subresources ...string) {
	w.t.Helper()
	objects, name, err := resourceOf(w, ref)
	must(w.t, err)
	how := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		how = types.JSONPatchType
	}
	options := metav1.PatchOptions{FieldManager: manager}
	_, err = objects.Patch(w.t.Context(), name, how, []byte(w.expand(patch)), options, subresources...)
	must(w.t, err)
}

func (w *world) annotate(ref, key, value string) {
	w.t.Helper()
	w.patch("kubectl-annotate", ref, `{"metadata":{"annotations":{"`+key+`":"`+value+`"}}}`)
}

func (w *world) delete(ref string) {
	w.t.Helper()
	objects, name, err := resourceOf(w, ref)
	must(w.t, err)
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if err := objects.Delete(w.t.Context(), name, options); !apierrors.IsNotFound(err) {
		must(w.t, err)
	}
}

// copyObject creates a copy of an object under another name, with the same content, labels and annotations.
func copyObject(w *world, ref, name string) {
	w.t.Helper()
	objects, _, err := resourceOf(w, ref)
	must(w.t, err)
	object := w.get(ref)
	object.SetName(name)
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	_, err = objects.Create(w.t.Context(), object, metav1.CreateOptions{})
	must(w.t, err)
}

func (w *world) list(kind, namespace, selector string) []unstructured.Unstructured {
	w.t.Helper()
	objects, _, err := resourceOf(w, kind+"/"+namespace+"/")
	must(w.t, err)
	list, err := objects.List(w.t.Context(), metav1.ListOptions{LabelSelector: w.expand(selector)})
	must(w.t, err)
	return list.Items
}

// eventsOf returns "reason: message" of channeld's Events, one a line.
func eventsOf(w *world) output {
	w.t.Helper()
	events, err := w.admin.Core.Events(w.name+"-state").List(w.t.Context(), metav1.ListOptions{})
	must(w.t, err)
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return output{w: w, text: strings.Join(lines, "\n")}
}

// kubectl runs the real kubectl as the administrator.
func (w *world) kubectl(stdin string, args ...string) output {
	w.t.Helper()
	for i := range args {
		args[i] = w.expand(args[i])
	}
	command := exec.Command(kubectl, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+w.cluster.Kubeconfig, "KUBECACHEDIR="+w.t.TempDir())
	command.Stdin = strings.NewReader(w.expand(stdin))
	return runToEnd(w, command).exits(0)
}

const recordRef = "ConfigMap/$NS-state/channeld-$NS"

const leaseRef = "Lease/$NS-state/channeld-$NS"
