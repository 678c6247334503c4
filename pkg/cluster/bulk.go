package cluster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/manifest"
)

// fewToList is the number of objects of a kind up to which a GET for each is cheaper than a list.
const fewToList = 2

// Group is a set of objects that one list request could return.
type Group struct {
	// Query has the objects' kind. It also has their namespace, if they are all in the same namespace.
	Query Query
	IDs   []manifest.ID
}

// GetOrList finds an answer for each ID with few requests. It tries one list for each kind, then one
// list for each kind and namespace, and then calls get for each object that is left.
//
// list returns an answer for every ID of its group. It returns nil if the list has failed or is too
// long to be worth reading. Both functions are called from several goroutines.
func GetOrList[T any](
	ids []manifest.ID, get func(manifest.ID) T, list func(Group) map[manifest.ID]T,
) map[manifest.ID]T {
	read := func(group Group) map[manifest.ID]T {
		if len(group.IDs) == 1 {
			return map[manifest.ID]T{group.IDs[0]: get(group.IDs[0])}
		}
		return list(group)
	}
	answers := make(map[manifest.ID]T, len(ids))
	isAnswered := func(id manifest.ID) bool {
		_, answered := answers[id]
		return answered
	}
	tried := sets.New[Query]()
	for ids = slices.Clone(ids); len(ids) > 0; ids = slices.DeleteFunc(ids, isAnswered) {
		// The gets and lists of a round run together, so there is a second round only if a list has failed.
		for _, found := range parallel.Map(nextReads(ids, tried), parallel.Requests, read) {
			maps.Copy(answers, found)
		}
	}
	return answers
}

// nextReads puts each ID in the widest list that has not been tried, and adds those lists to tried.
// An ID for which no list is left, or worth the cost, gets a group of its own.
func nextReads(ids []manifest.ID, tried sets.Set[Query]) (reads []Group) {
	addList := func(query Query, members []manifest.ID) bool {
		if len(members) <= fewToList || tried.Has(query) {
			return false
		}
		tried.Insert(query)
		reads = append(reads, Group{query, members})
		return true
	}
	for kind, ofKind := range groupBy(ids, manifest.ID.GroupKind) {
		byNamespace := groupBy(ofKind, func(id manifest.ID) string { return id.Namespace })
		if len(byNamespace) > 1 && addList(Query{Kind: kind}, ofKind) {
			continue
		}
		for namespace, members := range byNamespace {
			if addList(Query{Kind: kind, Namespace: namespace}, members) {
				continue
			}
			for _, id := range members {
				reads = append(reads, Group{IDs: []manifest.ID{id}})
			}
		}
	}
	return reads
}

func groupBy[K comparable](ids []manifest.ID, keyOf func(manifest.ID) K) map[K][]manifest.ID {
	groups := map[K][]manifest.ID{}
	for _, id := range ids {
		key := keyOf(id)
		groups[key] = append(groups[key], id)
	}
	return groups
}
