package cluster_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

func TestGetOrListTriesTheWidestListFirst(t *testing.T) {
	for name, test := range map[string]struct {
		// ids are KIND/NAMESPACE/NAME. A list is written KIND/NAMESPACE, and a get like its ID.
		ids, failing, want string
	}{
		"nothing":                {},
		"two objects":            {ids: "A/x/1 A/x/2", want: "A/x/1 A/x/2"},
		"one namespace":          {ids: "A/x/1 A/x/2 A/x/3", want: "A/x"},
		"several namespaces":     {ids: "A/x/1 A/y/2 A/z/3", want: "A/"},
		"two kinds":              {ids: "A/x/1 A/x/2 A/x/3 B/x/1", want: "A/x B/x/1"},
		"a cluster-wide failure": {ids: "A/x/1 A/x/2 A/x/3 A/y/4", failing: "A/", want: "A/ A/x A/y/4"},
		"a cluster-scoped kind":  {ids: "A//1 A//2 A//3", failing: "A/", want: "A/ A//1 A//2 A//3"},
		"every list fails": {
			ids: "A/x/1 A/x/2 A/x/3 A/y/4", failing: "A/ A/x", want: "A/ A/x A/x/1 A/x/2 A/x/3 A/y/4",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var ids []manifest.ID
			wantAnswers := map[manifest.ID]string{}
			for text := range strings.FieldsSeq(test.ids) {
				parts := strings.Split(text, "/")
				id := manifest.ID{Kind: parts[0], Namespace: parts[1], Name: parts[2]}
				ids, wantAnswers[id] = append(ids, id), id.Name
			}
			server := recordingServer{failing: strings.Fields(test.failing)}
			if diff := cmp.Diff(wantAnswers, cluster.GetOrList(ids, server.get, server.list)); diff != "" {
				t.Error(diff)
			}
			slices.Sort(server.requests)
			if got := strings.Join(server.requests, " "); got != test.want {
				t.Errorf("the requests are %q, want %q", got, test.want)
			}
		})
	}
}

// recordingServer answers with the name of each object.
type recordingServer struct {
	failing []string

	mu       sync.Mutex
	requests []string
}

func (s *recordingServer) record(request string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
}

func (s *recordingServer) get(id manifest.ID) string {
	s.record(id.Kind + "/" + id.Namespace + "/" + id.Name)
	return id.Name
}

func (s *recordingServer) list(group cluster.Group) map[manifest.ID]string {
	request := group.Query.Kind.Kind + "/" + group.Query.Namespace
	s.record(request)
	if slices.Contains(s.failing, request) {
		return nil
	}
	answers := map[manifest.ID]string{}
	for _, id := range group.IDs {
		answers[id] = id.Name
	}
	return answers
}
