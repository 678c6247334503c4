package pruner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// Rule is an entry of an addon's PruneSpec.
type Rule struct {
	KindSpec
	// Addon is the value of the channeld.io/addon label on the addon's objects.
	Addon string
}

// Rules returns a Rule for each entry of the spec, for the addon with a label.
func (s *PruneSpec) Rules(addon string) []Rule {
	if s == nil {
		return nil
	}
	rules := make([]Rule, len(s.Kinds))
	for i, kind := range s.Kinds {
		rules[i] = Rule{KindSpec: kind, Addon: addon}
	}
	return rules
}

// RuleError says that the search for the objects of a rule has failed.
type RuleError struct {
	Rule Rule
	Err  error
}

func (e *RuleError) Error() string { return e.Err.Error() }
func (e *RuleError) Unwrap() error { return e.Err }

// Find returns the candidates that the rules cover, sorted by ID. The error joins a RuleError for each rule that
// has failed. Rules for the same kind share one list request.
func (p *Pruner) Find(ctx context.Context, rules []Rule) ([]Candidate, error) {
	searches, errs := p.share(rules)
	found, failures := parallel.Try(searches, parallel.Requests, func(s *search) ([]*cluster.Object, error) {
		return listIn(ctx, p.Lister, s.query(), s.namespaces())
	})
	var candidates []Candidate
	seen := sets.New[types.UID]()
	for i, s := range searches {
		if err := failures[i]; err != nil {
			if apierrors.IsBadRequest(err) {
				err = fmt.Errorf("%w for %s: %w", ErrBadSpec, s.kind.Kind, err)
			}
			for _, m := range s.matchers {
				errs = append(errs, &RuleError{m.Rule, err})
			}
			continue
		}
		for _, object := range found[i] {
			if p.declares(object) || seen.Has(object.UID) {
				continue
			}
			if at := slices.IndexFunc(s.matchers, func(m matcher) bool { return m.covers(object) }); at >= 0 {
				seen.Insert(object.UID)
				candidates = append(candidates, Candidate{object, s.matchers[at].Rule})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b Candidate) int { return a.Compare(b.ID) })
	return candidates, errors.Join(errs...)
}

// matcher is a rule with its label selector parsed.
type matcher struct {
	Rule
	selector labels.Selector
}

func (p *Pruner) matcher(rule Rule) (matcher, error) {
	if err := rule.Validate(); err != nil {
		return matcher{}, err
	}
	if rule.Selects() {
		selector, err := labels.Parse(rule.LabelSelector)
		return matcher{rule, selector}, err
	}
	if p.Channel == "" || rule.Addon == "" {
		const needs = "it needs a labelSelector, or a channel and an addon"
		return matcher{}, fmt.Errorf("%w for %s: %s", ErrBadSpec, rule.Kind, needs)
	}
	selector, err := labels.ValidatedSelectorFromSet(manifest.Marks{Channel: p.Channel, Addon: rule.Addon}.Labels())
	return matcher{rule, selector}, err
}

func (m matcher) covers(object *cluster.Object) bool {
	if object.Namespace != "" && len(m.Namespaces) > 0 && !slices.Contains(m.Namespaces, object.Namespace) {
		return false
	}
	// A copy of one of the addon's objects has the addon's labels, but does not belong to the addon.
	return m.selector.Matches(labels.Set(object.Labels)) && (m.Selects() || object.Marks().Channel != "")
}

// listIn lists objects in the given namespaces, or in all namespaces if none is given. For several namespaces it
// lists the whole cluster once, so the result may include objects of other namespaces.
func listIn(ctx context.Context, lister Lister, query cluster.Query, namespaces []string) ([]*cluster.Object, error) {
	if len(namespaces) != 1 {
		objects, err := lister.List(ctx, query)
		if len(namespaces) == 0 || !apierrors.IsForbidden(err) {
			return objects, err
		}
	}
	var objects []*cluster.Object
	for _, namespace := range namespaces {
		query.Namespace = namespace
		found, err := lister.List(ctx, query)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
