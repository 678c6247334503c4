package helm

import (
	"encoding/json"
	"sync"

	"channeld.io/channeld/pkg/manifest"
)

// SharedValues gives all renders of a release the same generated values when there is no cluster.
// The zero value is ready.
type SharedValues struct{ values sync.Map }

func (s *SharedValues) get(release manifest.ReleaseKey, call string) []byte {
	if s == nil {
		return nil
	}
	value, _ := s.values.Load([2]string{string(release), call})
	stored, _ := value.(json.RawMessage)
	return stored
}

func (s *SharedValues) keep(release manifest.ReleaseKey, generated map[string]json.RawMessage) {
	for call, value := range generated {
		if s != nil {
			s.values.Store([2]string{string(release), call}, value)
		}
	}
}
