package helm

import (
	"encoding/json"
	"sync"

	"channeld.io/channeld/pkg/manifest"
)

// SharedDraws gives all renders of a release the same random values. The zero value is ready.
type SharedDraws struct{ values sync.Map }

func (s *SharedDraws) get(release manifest.ReleaseKey, call string) []byte {
	if s == nil {
		return nil
	}
	value, _ := s.values.Load([2]string{string(release), call})
	drawn, _ := value.(json.RawMessage)
	return drawn
}

func (s *SharedDraws) keep(release manifest.ReleaseKey, draws map[string]json.RawMessage) {
	for call, value := range draws {
		if s != nil {
			s.values.Store([2]string{string(release), call}, value)
		}
	}
}
