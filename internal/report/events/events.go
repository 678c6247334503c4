// Package events reports outcomes as Kubernetes Events on the record.
package events

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/base/phrase"
	"channeld.io/channeld/internal/base/printable"
	"channeld.io/channeld/internal/reconcile/result"
	"channeld.io/channeld/internal/record"
)

// maxEventMessage is the limit of the Events API.
const maxEventMessage = 1024

type eventKind struct{ reason, severity string }

var eventKinds = map[result.Action]eventKind{
	result.Deleted:    {"Pruned", corev1.EventTypeNormal},
	result.Released:   {"Released", corev1.EventTypeNormal},
	result.Recreated:  {"Recreated", corev1.EventTypeNormal},
	result.Repaired:   {"DriftRepaired", corev1.EventTypeNormal},
	result.Held:       {"PruneHeld", corev1.EventTypeWarning},
	result.RolledBack: {"RolledBack", corev1.EventTypeWarning},
	result.Degraded:   {"Degraded", corev1.EventTypeWarning},
	result.Failed:     {"Failed", corev1.EventTypeWarning},
}

// Send creates one Event on the record for each addon and action that has new outcomes. It does not use client-go's
// recorder, which drops all but 25 Events for one object, and loses the Events that it still holds when a sync
// exits.
func Send(ctx context.Context, store *record.Store, outcomes []result.Outcome) {
	subject := store.Reference()
	type topic struct {
		eventKind
		addon string
	}
	var topics []topic
	lines := map[topic][]string{}
	for _, outcome := range outcomes {
		if kind, announced := eventKinds[outcome.Action]; announced && !outcome.Known {
			t := topic{kind, outcome.Addon}
			if lines[t] == nil {
				topics = append(topics, t)
			}
			lines[t] = append(lines[t], outcome.String())
		}
	}
	now := metav1.Now()
	parallel.Each(topics, parallel.Requests, func(t topic) {
		if _, err := store.Connection.Core.Events(subject.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{GenerateName: subject.Name + "-"},
			InvolvedObject: subject,
			Source:         corev1.EventSource{Component: "channeld"},
			Reason:         t.reason,
			Type:           t.severity,
			Message:        eventMessage(t.addon, lines[t]),
			FirstTimestamp: now,
			LastTimestamp:  now,
			Count:          1,
		}, metav1.CreateOptions{}); err != nil {
			klog.FromContext(ctx).V(1).Info("Cannot create an Event", "err", err)
		}
	})
}

func eventMessage(addon string, lines []string) string {
	const roomForCount = 24
	message := ""
	if addon != "" {
		message = "addon " + printable.Line(addon) + ": "
	}
	for i, line := range lines {
		line = printable.Line(line)
		if i > 0 && len(message)+len(line) > maxEventMessage-roomForCount {
			return message + phrase.AndMore(len(lines)-i)
		}
		message = record.Shorten(message+line, maxEventMessage-roomForCount) + "; "
	}
	return strings.TrimSuffix(message, "; ")
}
