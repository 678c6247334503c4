package cluster

import (
	"maps"
	"slices"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/manifest"
)

// fewToList is the number of objects of a kind up to which a GET for each is cheaper than a list.
const fewToList = 2

// Group is some objects that one list could return.
type Group struct {
	// Query has the objects' kind, and their namespace if they all have the same.
	Query Query
	IDs   []manifest.ID
}

// GetOrList finds an answer for each ID with few requests. It tries one list for each kind, then one
// list for each kind and namespace, and then calls get for each object that is left.
//
// list returns an answer for every ID of its group. It returns nil if the list has failed or is too
// long to be worth reading. Both functions are called from several goroutines.
func GetOrList[T any](ids []manifest.ID, get func(manifest.ID) T, list func(Group) map[manifest.ID]T) map[manifest.ID]T {
	answers := make(map[manifest.ID]T, len(ids))
	isAnswered := func(id manifest.ID) bool {
		_, answered := answers[id]
		return answered
	}
	for _, groupsOf := range []func([]manifest.ID) []Group{acrossNamespaces, withinNamespaces} {
		for _, listed := range parallel.Map(groupsOf(ids), parallel.Requests, list) {
			maps.Copy(answers, listed)
		}
		ids = slices.DeleteFunc(slices.Clone(ids), isAnswered)
	}
	for i, answer := range parallel.Map(ids, parallel.Requests, get) {
		answers[ids[i]] = answer
	}
	return answers
}

// acrossNamespaces returns a group for each kind whose objects are in several namespaces.
func acrossNamespaces(ids []manifest.ID) []Group {
	groups := groupBy(ids, func(id manifest.ID) Query { return Query{Kind: id.GroupKind()} })
	return slices.DeleteFunc(groups, func(group Group) bool {
		isElsewhere := func(id manifest.ID) bool { return id.Namespace != group.IDs[0].Namespace }
		return !slices.ContainsFunc(group.IDs, isElsewhere)
	})
}

func withinNamespaces(ids []manifest.ID) []Group {
	return groupBy(ids, func(id manifest.ID) Query { return Query{Kind: id.GroupKind(), Namespace: id.Namespace} })
}

// groupBy leaves out the groups that are too small for a list.
func groupBy(ids []manifest.ID, queryFor func(manifest.ID) Query) (groups []Group) {
	byQuery := map[Query][]manifest.ID{}
	for _, id := range ids {
		query := queryFor(id)
		byQuery[query] = append(byQuery[query], id)
	}
	for query, members := range byQuery {
		if len(members) > fewToList {
			groups = append(groups, Group{query, members})
		}
	}
	return groups
}
