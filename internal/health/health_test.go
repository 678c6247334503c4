package health

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/pkg/manifest"
)

func TestHealthIsReadFromTheStatus(t *testing.T) {
	const (
		gateway    = "apiVersion: gateway.networking.k8s.io/v1\nkind: Gateway\nmetadata: {generation: 2}\n"
		widget     = "apiVersion: example.com/v1\nkind: Widget\n"
		deployment = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {generation: 1}\nspec: {replicas: 1}\n"
		job        = "apiVersion: batch/v1\nkind: Job\n"
	)
	for name, test := range map[string]struct {
		object, unready string
		failed          bool
	}{
		"a Gateway with no status": {object: gateway, unready: "no condition Programmed"},
		"a programmed Gateway": {
			object: gateway + "status: {conditions: [{type: Programmed, status: 'True', observedGeneration: 2}]}",
		},
		"its condition of an older spec": {
			object:  gateway + "status: {conditions: [{type: Programmed, status: 'True', observedGeneration: 1}]}",
			unready: "earlier version",
		},
		"an APIService that is down": {
			object: `apiVersion: apiregistration.k8s.io/v1
kind: APIService
status: {conditions: [{type: Available, status: 'False', reason: MissingEndpoints}]}`,
			unready: "MissingEndpoints",
		},
		"a generation written as text": {object: widget + "metadata: {generation: 3}\nstatus: {observedGeneration: '3'}"},
		"an older one written as text": {
			object: widget + "metadata: {generation: 3}\nstatus: {observedGeneration: '2'}", unready: "generation",
		},
		"a hash in place of generation": {object: widget + "metadata: {generation: 3}\nstatus: {observedGeneration: 7f9c}"},
		"ready-when always": {
			object: widget + `metadata: {annotations: {channeld.io/ready-when: always}}
status: {conditions: [{type: Ready, status: 'False'}]}`,
		},
		"ready-when a stalled condition": {
			object: widget + `metadata: {annotations: {channeld.io/ready-when: Synced}}
status: {conditions: [{type: Synced, status: 'False'}, {type: Stalled, status: 'True'}]}`,
			unready: "Synced is False", failed: true,
		},
		"a rollout past its deadline": {
			object: deployment + `status:
  observedGeneration: 1
  conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]`,
			unready: "deadline", failed: true,
		},
		"Pods that are refused": {
			object: deployment + `status:
  observedGeneration: 1
  conditions: [{type: ReplicaFailure, status: 'True', message: violates PodSecurity}]`,
			unready: "violates PodSecurity",
		},
		"a Job that has only started": {
			object: job + "status: {startTime: '2020-01-01T00:00:00Z', active: 1}", unready: "in progress",
		},
		"a failed Job": {
			object:  job + "status: {conditions: [{type: Failed, status: 'True', reason: BackoffLimitExceeded}]}",
			unready: "BackoffLimitExceeded",
			failed:  true,
		},
	} {
		encoded, err := yaml.YAMLToJSON([]byte(test.object))
		if err != nil {
			t.Fatal(err)
		}
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(encoded); err != nil {
			t.Fatal(err)
		}
		got := Of(object)
		sameReason := (got.Unready == "") == (test.unready == "") && strings.Contains(got.Unready, test.unready)
		if got.Failed != test.failed || !sameReason {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTheNewestPodInTroubleGivesTheCause(t *testing.T) {
	now := time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)
	pod := func(name string, age time.Duration, status string) corev1.Pod {
		p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now.Add(-age))}}
		if err := yaml.UnmarshalStrict([]byte(status), &p.Status); err != nil {
			t.Fatal(err)
		}
		return p
	}
	const (
		badImage = "containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff}}}]"
		starting = "containerStatuses: [{name: app, state: {waiting: {reason: ContainerCreating}}}]"
		crashing = `containerStatuses:
- name: app
  state: {waiting: {reason: CrashLoopBackOff}}
  lastState: {terminated: {exitCode: 2, reason: Error, message: last words}}`
		unscheduled = "conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]"
		pulling     = "Pod a: container app is in ImagePullBackOff"
	)
	for name, test := range map[string]struct {
		kind schema.GroupKind
		pods []corev1.Pod
		want Finding
	}{
		"a Pod that is starting": {manifest.Deployment, []corev1.Pod{pod("a", time.Hour, starting)}, Finding{}},
		"the newer of two": {
			manifest.Deployment,
			[]corev1.Pod{pod("old", 2*time.Hour, crashing), pod("a", time.Hour, badImage)},
			Finding{Cause: pulling},
		},
		"a crash, without its output": {
			manifest.Deployment,
			[]corev1.Pod{pod("a", 0, crashing)},
			Finding{Cause: "Pod a: container app is in CrashLoopBackOff, and exited with 2 (Error)"},
		},
		"a DaemonSet, at first": {
			manifest.DaemonSet, []corev1.Pod{pod("a", time.Minute, badImage)}, Finding{Cause: pulling},
		},
		"a DaemonSet, much later": {
			manifest.DaemonSet, []corev1.Pod{pod("a", time.Hour, badImage)}, Finding{Cause: pulling, Stuck: true},
		},
		"a cluster with no room": {
			manifest.StatefulSet, []corev1.Pod{pod("a", time.Hour, unscheduled)}, Finding{Cause: "Pod a: Unschedulable"},
		},
	} {
		if got := ofPods(test.kind, test.pods, now); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
