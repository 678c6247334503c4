package reconcile

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/record"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

// pass holds the state of one pass.
type pass struct {
	*Engine
	Trigger
	now    time.Time
	result *Result
	// newSource is set if the channel differs from that of the last pass.
	newSource bool
	// preview is set if nothing may be written.
	preview bool

	snapshot *source.Snapshot
	channel  *channel.Channel
	addons   map[string]*channel.Addon // by label
	state    *record.State
	controls record.Controls

	items    []*item
	declared map[manifest.ID]*item
	// unlisted are the kinds whose live objects are unknown.
	unlisted map[schema.GroupKind]error
	// before are the channel's live objects before any apply.
	before []*live.Object
	// unestablished is set if an applied definition has not taken effect yet.
	unestablished bool
	// unseenResources is a custom kind that may have leftovers and cannot be listed.
	unseenResources string
	// troubled are the labels of addons with a failure that is no one object's.
	troubled sets.Set[string]
}

func (e *Engine) begin(trigger Trigger) *pass {
	// What has been signalled so far is in the cache that this pass will read.
	select {
	case <-e.changed:
	default:
	}
	return &pass{Engine: e, Trigger: trigger, now: time.Now(), result: &Result{}, troubled: sets.New[string]()}
}

// Pass makes the cluster equal to the source's latest snapshot. The caller must
// hold the channel's Lease.
func (e *Engine) Pass(ctx context.Context, trigger Trigger) *Result {
	p := e.begin(trigger)
	return p.end(p.run(ctx))
}

func (p *pass) run(ctx context.Context) error {
	if err := p.load(ctx); errors.Is(err, errNoChannel) {
		return p.reportUnreadable(ctx)
	} else if err != nil {
		return err
	}
	plan, err := p.compare(ctx)
	if err != nil {
		return err
	}
	if err := p.commit(ctx); err != nil {
		return err
	}
	p.apply(ctx, plan)
	p.settleKOps(ctx)
	p.prune(ctx, plan)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.report(ctx)
}

func (p *pass) end(err error) *Result {
	p.result.Err, p.result.Full = err, p.Full
	p.result.Transient = p.result.Transient || err != nil && live.Transient(err)
	if p.result.Again {
		p.result.wakeAt(p.now)
	}
	return p.result
}

// note adds an outcome for the addon with a label.
func (p *pass) note(label string, id manifest.ID, action Action, reason string) {
	p.result.Outcomes = append(p.result.Outcomes, Outcome{Addon: p.nameOf(label), Object: id, Action: action, Reason: reason})
}

// fail notes an error of a whole addon, or of the channel, one line each.
func (p *pass) fail(label string, err error) {
	for _, leaf := range Leaves(err) {
		p.note(label, manifest.ID{}, Failed, leaf.Error())
	}
	p.result.Transient = p.result.Transient || live.Transient(err)
}

func (p *pass) nameOf(label string) string {
	if addon := p.addons[label]; addon != nil {
		return addon.Name
	}
	if addon := p.state.Addons[label]; addon != nil {
		return addon.Name
	}
	return label
}

// Leaves takes joined errors apart.
func Leaves(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if err == nil {
		return nil
	} else if !ok || !strings.Contains(err.Error(), "\n") && len(joined.Unwrap()) > 1 { // several %w in one message
		return []error{err}
	}
	var leaves []error
	for _, part := range joined.Unwrap() {
		leaves = append(leaves, Leaves(part)...)
	}
	return leaves
}
