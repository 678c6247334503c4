package reconcile

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"channeld.io/channeld/internal/applier"
	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/parallel"
	"channeld.io/channeld/pkg/pruner"
)

// release takes the marks off. Our entry in managedFields stays, and the fields with it.
func (p *pass) release(ctx context.Context, candidates []pruner.Candidate) {
	for i, err := range parallel.Map(candidates, parallel.Requests, func(c pruner.Candidate) error {
		patch := cluster.MetadataPatch{UID: c.UID, Labels: map[string]*string{}, Annotations: map[string]*string{}}
		for key := range (manifest.Marks{}).Labels() {
			patch.Labels[key] = nil
		}
		for key := range (manifest.Marks{}).Annotations(c.ID) {
			patch.Annotations[key] = nil
		}
		resource, err := p.cache.Resource(ctx, c.ID)
		if err == nil && !p.preview {
			_, err = p.cache.Patch(ctx, resource, c.ID, types.MergePatchType, patch.JSON(), metav1.PatchOptions{FieldManager: live.FieldManager})
		}
		return err
	}) {
		if c := candidates[i]; err != nil {
			p.note(addonOf(c), c.ID, Failed, "keeps its marks: "+applier.Explain(c.ID, err).Error())
			p.result.Transient = p.result.Transient || live.Transient(err)
		} else {
			p.note(addonOf(c), c.ID, Released, "")
			p.cache.Unmarked(c.Object)
		}
	}
}
