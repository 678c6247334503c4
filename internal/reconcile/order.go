package reconcile

import (
	"fmt"
	"time"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

// obstacle is why an addon is not healthy. The zero value means that it is.
type obstacle struct {
	reason string
	// hopeless is set if it takes a person to remove.
	hopeless bool
}

// gate makes the changes of each addon wait until those that it depends on are
// healthy. Repairs do not wait: they restore what had already been let through.
func (p *pass) gate(catalog *cluster.Catalog) {
	if p.preview {
		return
	}
	items := map[*channel.Addon][]*item{}
	for _, it := range p.items {
		items[it.Addon] = append(items[it.Addon], it)
	}
	obstacles := map[*channel.Addon]obstacle{}
	var visit func(*channel.Addon) obstacle
	visit = func(addon *channel.Addon) obstacle {
		if known, visited := obstacles[addon]; visited {
			return known
		}
		if addon.Err != nil { // as are all addons in a cycle
			return obstacle{"it does not load", true}
		}
		for _, name := range addon.DependsOn {
			if found := visit(p.addons[manifest.LabelValue(name)]); found.reason != "" {
				p.holdBack(items[addon], name, found)
			}
		}
		obstacles[addon] = p.obstacleAmong(catalog, items[addon])
		return obstacles[addon]
	}
	for _, addon := range p.channel.Addons {
		if len(addon.DependsOn) > 0 {
			visit(addon)
		}
	}
}

func (p *pass) holdBack(items []*item, dependency string, found obstacle) {
	for _, it := range items {
		if it.planned && (it.action == Created || it.action == Adopted || it.action == Updated) {
			it.decide(Waiting, fmt.Sprintf("waits for addon %s: %s", dependency, found.reason))
			it.hopeless = found.hopeless
			p.result.Gated = p.result.Gated || !found.hopeless
		}
	}
}

func (p *pass) obstacleAmong(catalog *cluster.Catalog, items []*item) obstacle {
	var first obstacle
	for _, it := range items {
		var reason string
		switch {
		case it.hopeless || it.action == Suspended && it.live == nil:
			return obstacle{it.String() + " cannot be applied", true}
		case it.wanting():
			reason = "is not applied yet"
		default:
			reason = p.unready(catalog, it)
		}
		if first.reason == "" && reason != "" {
			first.reason = it.String() + " " + reason
		}
	}
	return first
}

// unready says why an applied object is not healthy, or returns "". Without
// watches, health is not looked at.
func (p *pass) unready(catalog *cluster.Catalog, it *item) string {
	object := p.cache.Object(it.ID)
	switch {
	case !p.Watch || it.ran || object == nil && it.SelfRemoving:
		return ""
	case object == nil:
		return "is missing"
	case object.Terminating:
		return pruner.TerminatingReason(object.Object)
	case !isServed(catalog, it):
		p.unestablished = true
		return "is not established"
	case object.Unready != "":
		return "is not ready: " + object.Unready
	}
	return ""
}

// awaitEstablished has discovery asked again, with backoff, while a definition
// has not taken effect. No watch of ours tells when it has.
func (p *pass) awaitEstablished() {
	switch {
	case !p.unestablished:
		p.establishing = setback{}
		return
	case !p.establishing.due.After(p.now):
		p.establishing = setback{count: p.establishing.count + 1, due: time.Now().Add(Backoff(p.establishing.count, longestRetry))}
	}
	p.result.wakeAt(p.establishing.due)
}
