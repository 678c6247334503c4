package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/testing/testcluster"
)

const (
	// largeAddons leaves room for the addon that hangs, within the limit of 50,000 objects.
	largeAddons     = 998
	objectsPerLarge = 50
	hangingApplies  = 100
	// betweenTrials lets the daemon finish what one trial has started.
	betweenTrials = 700 * time.Millisecond
)

func plainDeployment(name string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, namespace: bench}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: app}]}}
`, name)
}

// writeLargeAddon writes a Deployment and ConfigMaps. The first ConfigMap holds value.
func writeLargeAddon(dir string, addon int, value string) {
	name := fmt.Sprint("addon", addon)
	documents := []string{plainDeployment(name)}
	for i := range objectsPerLarge - 1 {
		documents = append(documents, fmt.Sprintf(`apiVersion: v1
kind: ConfigMap
metadata: {name: %s-%d, namespace: bench}
data: {value: %s}
`, name, i, value))
		value = "same"
	}
	write(filepath.Join(dir, name+".yaml"), strings.Join(documents, "---\n"))
}

func spread(times []time.Duration) string {
	return fmt.Sprintf("%.1f ms (worst %s)", median(times).Seconds()*1000, milliseconds(slices.Max(times)))
}

// repeat returns the spread of a measurement's trials.
func repeat(measure func(trial int) time.Duration) string {
	var times []time.Duration
	for trial := range trials {
		times = append(times, measure(trial))
		time.Sleep(betweenTrials)
	}
	return spread(times)
}

func (r *rig) repair(ctx context.Context, name string) time.Duration {
	return r.until(ctx, name, "same", func() {
		drift := []byte(`{"data":{"value":"drifted"}}`)
		must(r.admin.Core.ConfigMaps("bench").Patch(ctx, name, types.MergePatchType, drift, metav1.PatchOptions{}))
	})
}

// measureLargeDaemon shows what grows with the size of a channel, and what one addon's trouble costs others.
func measureLargeDaemon(ctx context.Context, dir string) {
	table("The daemon, with 50,000 objects in 1,000 addons", "", "measured")
	for addon := range largeAddons {
		writeLargeAddon(dir, addon, "same")
	}
	withRigOf(ctx, testcluster.Options{Webhooks: true}, 0, func(r *rig) {
		r.fill(ctx, 0, nil)
		client := must(kubernetes.NewForConfig(r.Config))
		r.withDaemon(ctx, dir, func(_ string, pid int) {
			row("CPU for a change of readiness", repeat(func(trial int) time.Duration {
				const ready = `{"status":{"observedGeneration":1,"replicas":1,"updatedReplicas":1,` +
					`"readyReplicas":1,"availableReplicas":1,` +
					`"conditions":[{"type":"Available","status":"True"},` +
					`{"type":"Progressing","status":"True","reason":"NewReplicaSetAvailable"}]}}`
				before := cpuTime(pid)
				deployments := client.AppsV1().Deployments("bench")
				name := fmt.Sprint("addon", trial)
				must(deployments.Patch(ctx, name, types.MergePatchType, []byte(ready), metav1.PatchOptions{}, "status"))
				time.Sleep(300 * time.Millisecond)
				return cpuTime(pid) - before
			}))
			repair := func(trial int) time.Duration { return r.repair(ctx, fmt.Sprintf("addon%d-1", trial)) }
			row("hand edit to its repair", repeat(repair))
			row("one file edited in place to live object", repeat(func(trial int) time.Duration {
				return r.until(ctx, fmt.Sprintf("addon%d-0", trial), "changed", func() { writeLargeAddon(dir, trial, "changed") })
			}))
			defer hangWebhook(ctx, client, dir)()
			row("the repair, while 100 applies of another addon hang in a webhook", repeat(repair))
			row("peak memory", mebibytes(peakMemory(pid)))
		})
	})
}

// hangWebhook adds an addon whose Deployments go to a webhook that never answers. It returns when the first
// Deployment has reached the webhook.
func hangWebhook(ctx context.Context, client kubernetes.Interface, dir string) (stop func()) {
	called, stopped := make(chan struct{}, 1), make(chan struct{})
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		parallel.Signal(called)
		<-stopped
	}))
	configurations := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	must(configurations.Create(ctx, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "hangs"},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "hangs.bench.test",
			ClientConfig: admissionv1.WebhookClientConfig{
				URL:      &server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule: admissionv1.Rule{
					APIGroups:   []string{"apps"},
					APIVersions: []string{"v1"},
					Resources:   []string{"deployments"},
				},
			}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{}))
	time.Sleep(settling)
	var documents []string
	for i := range hangingApplies {
		documents = append(documents, plainDeployment(fmt.Sprint("hanging", i)))
	}
	write(filepath.Join(dir, "hanging.yaml"), strings.Join(documents, "---\n"))
	<-called
	return func() {
		close(stopped)
		server.Close()
	}
}
