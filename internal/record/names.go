package record

import (
	"context"
	"fmt"
	"regexp"
	"strings"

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

// NameFor returns text, if it is a valid name, or else one made from it.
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
// That of a record which cannot be read is empty.
func Channels(ctx context.Context, connection *live.Connection, namespace string) (map[string]*State, error) {
	records, err := connection.Core.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: manifest.RecordLabel})
	if err != nil {
		return nil, fmt.Errorf("looking for channels: %w", err)
	}
	states := map[string]*State{}
	for _, stored := range records.Items {
		if name := stored.Labels[manifest.RecordLabel]; stored.Name == namePrefix+name {
			states[name] = &State{}
			if state, err := decode(stored.Data); err == nil {
				states[name] = state
			}
		}
	}
	return states, nil
}
