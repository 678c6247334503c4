package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/report/diff"
	"channeld.io/channeld/internal/testing/corpus"
	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/pkg/manifest"
)

// runHelm runs the real helm as the administrator.
func runHelm(w *world, args ...string) output {
	w.t.Helper()
	for i := range args {
		args[i] = w.expand(args[i])
	}
	command := exec.Command(helm, args...)
	command.Env = []string{"KUBECONFIG=" + w.cluster.Kubeconfig, "HOME=" + w.t.TempDir()}
	return runToEnd(w, command)
}

func TestAHelmReleaseIsTakenOverInPlace(t *testing.T) {
	w := newWorld(t)
	w.chart("app", "", deployment("web", "", ""), service("web", "ports: [{port: 80}]"),
		templated("Secret", "password", "data:",
			`  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) `+
				`(lookup "v1" "Secret" .Release.Namespace "password") }}`),
		account(asHook("runner", "pre-install,pre-upgrade", -1, "")),
		namedJob(asHook("install", "pre-install", 0, ""), "completions: 0,"),
		namedJob(asHook("upgrade", "pre-install,pre-upgrade", 0, ""), "completions: 0,"))
	w.write("app/crds/widgets.yaml", widgets)
	runHelm(w, "install", "app", w.dir+"/app", "-n", "$NS").exits(0)
	before := map[string]string{}
	installed := []string{
		"Deployment/web",
		"Service/web",
		"Secret/password",
		"ServiceAccount/runner",
		"Job/install",
		widgetsRef,
	}
	for _, ref := range installed {
		before[ref] = w.field(ref, ".metadata.uid") + w.field(ref, ".spec") + w.field(ref, ".data")
	}

	_, writes := w.requests(func() { w.sync(1).has(`it belongs to Helm release "app"`, "--adopt") })
	writes = slices.DeleteFunc(writes, func(write string) bool { return strings.Contains(write, "-state/") })
	if len(writes) > 0 {
		t.Errorf("a refused takeover wrote %q", writes)
	}
	w.channeld(1, "diff", w.dir, "--adopt").has("would be adopted: Deployment")
	w.sync(0, "--adopt").has("adopted: Deployment", "Job $NS/upgrade as a pre-upgrade hook")
	for ref, was := range before {
		equal(t, ref, w.field(ref, ".metadata.uid")+w.field(ref, ".spec")+w.field(ref, ".data"), was)
	}
	w.writesNothing(func() { w.sync(0) })
}

// realCharts returns the directories of the real charts, and skips the test if there are none.
func realCharts(t *testing.T) []string {
	t.Helper()
	charts, err := corpus.Charts()
	if err != nil {
		t.Skip(err)
	}
	return charts
}

func TestRealChartsGiveWhatHelmTemplateDoes(t *testing.T) {
	for _, chart := range realCharts(t) {
		name := filepath.Base(chart)
		files, err := filepath.Glob(chart + "/ci/*.yaml")
		must(t, err)
		for _, file := range append(files, os.DevNull) {
			t.Run(name+"/"+filepath.Base(file), func(t *testing.T) {
				w := newWorld(t)
				values, err := os.ReadFile(file)
				must(t, err)
				w.write("required.yaml", corpus.RequiredValues[name])
				w.write("values.yaml", string(values))
				entry := fmt.Sprintf("name: %s, helm: {chart: %q, valuesFiles: [required.yaml, values.yaml]}", name, chart)
				w.write("channel.yaml", channelFile(entry))
				theirs := runHelm(w, "template", name, chart, "-n", "$NS", "--include-crds", "--kube-version", "1.34.0",
					"-f", w.dir+"/required.yaml", "-f", w.dir+"/values.yaml")
				ours := w.try("validate", w.dir, "--kube-version", "1.34.0", "-o", "yaml")
				equal(t, "the exit code", ours.code, theirs.code)
				sameObjects(w, ours.stdout, theirs.stdout)
			})
		}
	}
}

// sameObjects compares the output of validate with another program's output. It ignores the values that validate
// masks and the objects that validate skips.
func sameObjects(w *world, ours, theirs string) {
	w.t.Helper()
	printed := map[manifest.ID]*unstructured.Unstructured{}
	for document := range strings.SplitSeq("\n"+ours, "\n---\n") {
		if document != "" {
			object := &unstructured.Unstructured{}
			must(w.t, yaml.Unmarshal([]byte(document), object))
			printed[manifest.NewID(object.GroupVersionKind().GroupKind(), "", object.GetName())] = object
		}
	}
	objects, err := manifest.Reader{LastKeyWins: true}.Parse("theirs", []byte(theirs))
	must(w.t, err)
	objects = slices.DeleteFunc(objects, func(object *manifest.Object) bool { return object.Skip != "" })
	for _, object := range objects {
		got := printed[manifest.NewID(object.GroupKind(), "", object.Name)]
		if got == nil {
			w.t.Fatalf("%s is missing", object.ID)
		}
		placed := *object
		placed.ID = object.InScope(got.GetNamespace() != "", w.name)
		if paths := got.GetAnnotations()[manifest.SensitiveAnnotation]; paths != "" {
			placed = *placed.Annotated(manifest.SensitiveAnnotation, paths)
		}
		want := placed.Unstructured()
		diff.Conceal(&placed, nil, want)
		difference := cmp.Diff(want.Object, got.Object)
		if difference != "" || placed.Annotations[manifest.SensitiveAnnotation] == manifest.AllFields {
			w.t.Errorf("%s: %s", object.ID, difference)
		}
	}
	equal(w.t, "the number of objects", len(printed), len(sets.New(namesOf(objects)...)))
}

func namesOf(objects []*manifest.Object) (ids []manifest.ID) {
	for _, object := range objects {
		ids = append(ids, manifest.NewID(object.GroupKind(), "", object.Name))
	}
	return ids
}

func TestRealChartsAreTakenOverFromHelmAndThenRest(t *testing.T) {
	charts := realCharts(t)
	w := newWorldAlone(t, testcluster.Options{Controllers: true})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go w.cluster.FinishJobs(ctx)
	var entries []string
	for _, chart := range charts {
		name := filepath.Base(chart)
		w.write(name+".yaml", corpus.RequiredValues[name])
		runHelm(w, "install", name, chart, "-n", name, "--create-namespace", "-f", w.dir+"/"+name+".yaml").exits(0)
		entry := fmt.Sprintf("name: %s, helm: {chart: %q, namespace: %[1]s, valuesFiles: [%[1]s.yaml]}", name, chart)
		entries = append(entries, entry)
	}
	w.write("channel.yaml", channelFile(entries...))
	workloads := func() (specs []string) {
		for _, object := range slices.Concat(w.list("Deployment", "", ""), w.list("DaemonSet", "", "")) {
			specs = append(specs, fmt.Sprint(object.GetUID(), object.Object["spec"]))
		}
		return specs
	}
	before := workloads()
	adoption := w.sync(0, "--adopt").lacks("recreated:")
	t.Log(adoption.lastLine())
	for line := range strings.Lines(adoption.text) {
		isNew := strings.HasPrefix(line, "created:") && !strings.Contains(line, " hook")
		if isNew && !strings.Contains(line, "channeld-draws") {
			t.Error(line)
		}
	}
	if difference := cmp.Diff(before, workloads()); difference != "" {
		t.Error(difference)
	}
	w.writesNothing(func() { w.sync(0) })
}
