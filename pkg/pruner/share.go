package pruner

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// search is one list request that serves several rules. This matters for a kOps channel, in which every addon has a
// rule for each of a dozen kinds, and those rules differ only in the addon's name.
type search struct {
	searchKey
	matchers []matcher
}

type searchKey struct {
	kind   schema.GroupKind
	fields string
	// channel is set if the rules want only their addons' own objects.
	channel string
	// pivot is the first label that each rule's selector compares with fixed values.
	pivot string
	// selector is set for the rules that have no pivot. They share a search only if their selectors are equal.
	selector string
}

// share groups the rules into searches, and returns a RuleError for each malformed rule.
func (p *Pruner) share(rules []Rule) ([]*search, []error) {
	var searches []*search
	var errs []error
	byKey := map[searchKey]*search{}
	for _, rule := range rules {
		m, err := p.matcher(rule)
		if err != nil {
			errs = append(errs, &RuleError{rule, err})
			continue
		}
		key := searchKey{kind: rule.GroupKind(), fields: rule.FieldSelector}
		label, _ := pivot(m.selector)
		switch {
		case !rule.Selects():
			key.channel = p.Channel
		case label != "":
			key.pivot = label
		default:
			key.selector = rule.LabelSelector
		}
		if byKey[key] == nil {
			byKey[key] = &search{searchKey: key}
			searches = append(searches, byKey[key])
		}
		byKey[key].matchers = append(byKey[key].matchers, m)
	}
	return searches, errs
}

// pivot returns the first label for which a selector lists the values.
func pivot(selector labels.Selector) (label string, values []string) {
	listsValues := []selection.Operator{selection.Equals, selection.DoubleEquals, selection.In}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if slices.Contains(listsValues, r.Operator()) {
			return r.Key(), r.ValuesUnsorted()
		}
	}
	return "", nil
}

// query returns a query that matches every object that any of the rules matches.
func (s *search) query() cluster.Query {
	query := cluster.Query{Kind: s.kind, Fields: s.fields, Labels: s.matchers[0].LabelSelector}
	if s.channel != "" {
		query.Labels = ChannelSelector(s.channel)
	} else if s.pivot != "" && len(s.matchers) > 1 {
		all := sets.New[string]()
		for _, m := range s.matchers {
			_, values := pivot(m.selector)
			all.Insert(values...)
		}
		query.Labels = s.pivot
		if union, err := labels.NewRequirement(s.pivot, selection.In, sets.List(all)); err == nil {
			query.Labels = union.String()
		}
	}
	return query
}

// namespaces returns the namespaces that the rules name. It returns nil if any rule covers all namespaces.
func (s *search) namespaces() []string {
	all := sets.New[string]()
	for _, m := range s.matchers {
		if len(m.Namespaces) == 0 {
			return nil
		}
		all.Insert(m.Namespaces...)
	}
	return sets.List(all)
}

// ChannelSelector is the label selector with which Find asks for a channel's
// own objects. A Lister that watches them can answer it from memory.
func ChannelSelector(channel string) string {
	return labels.Set{manifest.ChannelLabel: channel}.String()
}
