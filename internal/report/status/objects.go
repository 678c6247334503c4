package status

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// Objects returns an addon's live objects with their health, and an error for each list that has failed. For kinds
// that have no health, such as Secrets, it reads only the metadata.
func (s *Status) Objects(ctx context.Context, connection *live.Connection, addon string) ([]*live.Object, []error) {
	label := manifest.LabelValue(addon)
	var queries []cluster.Query
	for kind, namespaces := range cmp.Or(s.state.Addons[label], &record.Addon{}).Scope() {
		for namespace := range namespaces {
			selector := pruner.ChannelSelector(s.Channel) + "," + manifest.AddonLabel + "=" + label
			queries = append(queries, cluster.Query{
				Kind:      kind,
				Namespace: namespace,
				Labels:    selector,
				Content:   manifest.HasHealth(kind),
			})
		}
	}
	found, errs := parallel.Try(queries, parallel.Requests, func(query cluster.Query) (objects []*live.Object, err error) {
		_, err = connection.Visit(ctx, query, func(listed metav1.Object) error {
			objects = append(objects, live.Summarize(query.Kind, listed))
			return nil
		})
		if errors.Is(err, cluster.ErrNotServed) {
			connection.Forget() // The kind may be newer than the cached discovery data.
		}
		return objects, err
	})
	objects := slices.Concat(found...)
	slices.SortFunc(objects, func(a, b *live.Object) int { return a.Compare(b.ID) })
	return objects, slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}
