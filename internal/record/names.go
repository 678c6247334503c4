package record

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/manifest"
)

// ValidName reports whether a channel's name fits both a label's value and the
// name of a ConfigMap.
func ValidName(name string) bool {
	return len(name) <= validation.LabelValueMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
}

var unfitForName = regexp.MustCompile(`[^a-z0-9]+`)

// NameFor returns text if it is a valid channel name. Otherwise it derives a valid name from text.
func NameFor(text string) string {
	if ValidName(text) {
		return text
	}
	name := strings.Trim(unfitForName.ReplaceAllString(strings.ToLower(text), "-"), "-")
	if !ValidName(name) {
		name = strings.TrimLeft(name[:min(len(name), 50)]+"-"+manifest.Hash(text)[:12], "-")
	}
	return name
}

// Channels returns the state of each channel that has a record in a namespace.
// The state is empty if the record cannot be read.
func Channels(ctx context.Context, connection *live.Connection, namespace string) (map[string]*State, error) {
	channelOf := func(stored *corev1.ConfigMap) string { return stored.Labels[manifest.RecordLabel] }
	return find(ctx, connection, namespace, manifest.RecordLabel, channelOf)
}

// Namesakes returns the states of the other channels with the same name, by the namespace of their record.
func (s *Store) Namesakes(ctx context.Context) (map[string]*State, error) {
	states, err := find(ctx, s.Connection, "", manifest.RecordLabel+"="+s.Channel, (*corev1.ConfigMap).GetNamespace)
	if apierrors.IsForbidden(err) {
		return map[string]*State{}, nil // An account that is confined to some namespaces cannot find them.
	}
	delete(states, s.Namespace)
	return states, err
}

func find(
	ctx context.Context, connection *live.Connection, namespace, selector string, key func(*corev1.ConfigMap) string,
) (map[string]*State, error) {
	records, err := connection.Core.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("looking for channels: %w", err)
	}
	states := map[string]*State{}
	for _, stored := range records.Items {
		if stored.Name == namePrefix+stored.Labels[manifest.RecordLabel] {
			state, _ := decode(stored.Data)
			states[key(&stored)] = cmp.Or(state, &State{})
		}
	}
	return states, nil
}
