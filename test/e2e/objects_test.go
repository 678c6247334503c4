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

// resource takes "Kind/name" or "Kind/namespace/name". The namespace is the world's unless given.
func (w *world) resource(ref string) (dynamic.ResourceInterface, string, error) {
	parts := strings.Split(w.expand(ref), "/")
	if len(parts) == 2 {
		parts = []string{parts[0], w.name, parts[1]}
	}
	var err error
	for range 2 {
		catalog, failure := w.admin.Catalog(w.Context())
		must(w, failure)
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
	w.Helper()
	objects, name, err := w.resource(ref)
	if err != nil {
		return nil
	}
	object, err := objects.Get(w.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	must(w, err)
	return object
}

// field returns what a JSONPath finds in an object. It returns "" if the object or the field is missing.
func (w *world) field(ref, path string) string {
	w.Helper()
	object := w.get(ref)
	if object == nil {
		return ""
	}
	var text bytes.Buffer
	finder := jsonpath.New(path).AllowMissingKeys(true)
	must(w, finder.Parse("{"+path+"}"))
	must(w, finder.Execute(&text, object.Object))
	return text.String()
}

func (w *world) wantField(ref, path, want string) {
	w.Helper()
	equal(w, ref+" "+path, w.field(ref, path), w.expand(want))
}

func (w *world) awaitField(ref, path, want string) {
	w.Helper()
	w.eventually(ref+" "+path+" is "+want, func() bool { return w.field(ref, path) == w.expand(want) })
}

func (w *world) uid(ref string) string {
	w.Helper()
	w.present(ref)
	return w.field(ref, ".metadata.uid")
}

func (w *world) alive(ref string) bool {
	w.Helper()
	object := w.get(ref)
	return object != nil && object.GetDeletionTimestamp() == nil
}

func (w *world) present(refs ...string) {
	w.Helper()
	for _, ref := range refs {
		if !w.alive(ref) {
			w.Fatalf("%s is missing or being deleted", w.expand(ref))
		}
	}
}

// deleted checks that objects are gone or are being deleted.
func (w *world) deleted(refs ...string) {
	w.Helper()
	for _, ref := range refs {
		if w.alive(ref) {
			w.Fatalf("%s is still there", w.expand(ref))
		}
	}
}

func (w *world) awaitPresent(refs ...string) {
	w.Helper()
	for _, ref := range refs {
		w.eventually(ref+" exists", func() bool { return w.alive(ref) })
	}
}

func (w *world) awaitGone(refs ...string) {
	w.Helper()
	for _, ref := range refs {
		w.eventually(ref+" is gone", func() bool { return w.get(ref) == nil })
	}
}

// apply applies documents as another field manager.
func (w *world) apply(manager string, documents ...string) {
	w.Helper()
	objects, err := manifest.Parse("test", []byte(w.expand(strings.Join(documents, "\n---\n"))))
	must(w, err)
	for _, object := range objects {
		ref := object.GroupKind().String() + "/" + object.InScope(true, w.name).Namespace + "/" + object.Name
		var client dynamic.ResourceInterface
		w.eventually(ref+" is served", func() bool {
			client, _, err = w.resource(ref)
			return err == nil
		})
		_, err = client.Apply(w.Context(), object.Name, object.Unstructured(), metav1.ApplyOptions{
			FieldManager: manager,
			Force:        true,
		})
		must(w, err)
	}
}

// patch changes an object as another field manager. It sends a JSON patch if patch is a list, and otherwise a merge
// patch.
func (w *world) patch(manager, ref, patch string, subresources ...string) {
	w.Helper()
	objects, name, err := w.resource(ref)
	must(w, err)
	how := types.MergePatchType
	if strings.HasPrefix(patch, "[") {
		how = types.JSONPatchType
	}
	options := metav1.PatchOptions{FieldManager: manager}
	_, err = objects.Patch(w.Context(), name, how, []byte(w.expand(patch)), options, subresources...)
	must(w, err)
}

func (w *world) annotate(ref, key, value string) {
	w.Helper()
	w.patch("kubectl-annotate", ref, `{"metadata":{"annotations":{"`+key+`":"`+value+`"}}}`)
}

func (w *world) delete(ref string) {
	w.Helper()
	objects, name, err := w.resource(ref)
	must(w, err)
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	if err := objects.Delete(w.Context(), name, options); !apierrors.IsNotFound(err) {
		must(w, err)
	}
}

// copyOf creates a copy of an object under another name, with the same content, labels and annotations.
func (w *world) copyOf(ref, name string) {
	w.Helper()
	objects, _, err := w.resource(ref)
	must(w, err)
	object := w.get(ref)
	object.SetName(name)
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	_, err = objects.Create(w.Context(), object, metav1.CreateOptions{})
	must(w, err)
}

func (w *world) list(kind, namespace, selector string) []unstructured.Unstructured {
	w.Helper()
	objects, _, err := w.resource(kind + "/" + namespace + "/")
	must(w, err)
	list, err := objects.List(w.Context(), metav1.ListOptions{LabelSelector: w.expand(selector)})
	must(w, err)
	return list.Items
}

// events returns "reason: message" of channeld's Events, one a line.
func (w *world) events() output {
	w.Helper()
	events, err := w.admin.Core.Events(w.name+"-state").List(w.Context(), metav1.ListOptions{})
	must(w, err)
	var lines []string
	for _, event := range events.Items {
		lines = append(lines, event.Reason+": "+event.Message)
	}
	return output{w: w, text: strings.Join(lines, "\n")}
}

// kubectl runs the real kubectl as the administrator.
func (w *world) kubectl(stdin string, args ...string) output {
	w.Helper()
	for i := range args {
		args[i] = w.expand(args[i])
	}
	command := exec.Command(kubectl, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+w.cluster.Kubeconfig, "KUBECACHEDIR="+w.TempDir())
	command.Stdin = strings.NewReader(w.expand(stdin))
	return w.execute(command).exits(0)
}

const recordRef = "ConfigMap/$NS-state/channeld-$NS"

const leaseRef = "Lease/$NS-state/channeld-$NS"
