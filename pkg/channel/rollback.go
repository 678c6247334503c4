package channel

import (
	"errors"

	"channeld.io/channeld/pkg/manifest"
)

// takeAnnotations fails the addon if they make no sense.
func (a *Addon) takeAnnotations(at manifest.Position, annotations map[string]string) {
	if err := a.Rollback.Take(annotations[manifest.RollbackAfterAnnotation], annotations[manifest.MigratesAnnotation]); err != nil {
		a.Err = errors.Join(a.Err, at.Errorf("%w", err))
	}
}
