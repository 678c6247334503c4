package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/testing/testcluster"
)

// fate is what the source does with a node.
type fate int

const (
	stays fate = iota
	leaves
	// foreign nodes are made by somebody else, and were never in the source.
	foreign
)

// node is an object of a random graph. Its edges lead to earlier nodes.
type node struct {
	kind, name string
	fate       fate
	// namespace and definition are the node's Namespace and CRD. uses is an object that the node needs. The garbage
	// collector deletes the node once all its owners are gone.
	namespace, definition, uses *node
	owners                      []*node
}

func (n *node) group() string { return cmp.Or(n.definition, n).name + ".test" }

func (n *node) ref() string {
	switch {
	case n.kind == "CustomResourceDefinition":
		return n.kind + "/widgets." + n.group()
	case n.kind == "Widget":
		return "Widget." + n.group() + "/" + n.namespace.name + "/" + n.name
	case n.namespace != nil:
		return n.kind + "/" + n.namespace.name + "/" + n.name
	}
	return n.kind + "/" + n.name
}

func (n *node) manifest() string {
	name := n.name
	if n.namespace != nil {
		name += ", namespace: " + n.namespace.name
	}
	switch n.kind {
	case "CustomResourceDefinition":
		return strings.ReplaceAll(widgets, "$NS.test", n.group())
	case "Widget":
		return object(n.group()+"/v1", "Widget", name)
	case "ClusterRole":
		return clusterRole(name)
	case "PersistentVolumeClaim":
		return claim(name)
	case "Pod":
		return barePod(name, "volumes: [{name: c, configMap: {name: "+n.uses.name+"}}],")
	}
	return object("v1", n.kind, name)
}

func (n *node) String() string {
	var owners []string
	for _, owner := range n.owners {
		owners = append(owners, owner.name)
	}
	return fmt.Sprintf("%s %s, owned by %q, uses %q\n",
		n.ref(), [...]string{"stays", "leaves", "is foreign"}[n.fate], owners, cmp.Or(n.uses, &node{}).name)
}

type graph []*node

func randomGraph(random *rand.Rand, prefix string) (g graph) {
	earlier := func(match func(*node) bool) *node {
		matching := slices.DeleteFunc(slices.Clone(g), func(n *node) bool { return !match(n) })
		return append(matching, nil)[random.IntN(max(1, len(matching)))]
	}
	kinds := []string{
		"ClusterRole",
		"ClusterRole",
		"ClusterRole",
		"CustomResourceDefinition",
		"CustomResourceDefinition",
		"Namespace",
		"Namespace",
		"Namespace",
		"Namespace",
		"Namespace",
	}
	namespaced := []string{"ConfigMap", "ConfigMap", "ConfigMap", "Widget", "Widget", "Pod", "PersistentVolumeClaim"}
	for range 16 {
		kinds = append(kinds, namespaced[random.IntN(len(namespaced))])
	}
	for i, kind := range kinds {
		n := &node{
			kind: kind,
			name: fmt.Sprintf("%s-n%d", prefix, i),
			fate: []fate{stays, leaves, leaves, leaves, leaves, foreign}[random.IntN(6)],
		}
		if i >= 10 {
			n.namespace = earlier(func(o *node) bool { return o.kind == "Namespace" })
		}
		switch kind {
		case "Widget":
			n.definition = earlier(func(o *node) bool { return o.kind == "CustomResourceDefinition" })
		case "Pod":
			n.uses = earlier(func(o *node) bool { return o.kind == "ConfigMap" && o.namespace == n.namespace })
			if n.uses == nil {
				n.kind = "ConfigMap"
			}
		}
		for range random.IntN(5) / 2 {
			owner := earlier(func(o *node) bool {
				return o.kind == "ClusterRole" || o.namespace == n.namespace && (o.kind == "ConfigMap" || o.kind == "Widget")
			})
			if owner != nil && !slices.Contains(n.owners, owner) {
				n.owners = append(n.owners, owner)
			}
		}
		g = append(g, n)
	}
	return g
}

// goneWith returns all nodes that go if some nodes are deleted. swept holds the nodes among them that go only
// because their Namespace or CRD goes.
func (g graph) goneWith(deleted sets.Set[*node]) (gone, swept sets.Set[*node]) {
	gone, swept = deleted.Clone(), sets.New[*node]()
	for _, n := range g {
		switch {
		case gone.Has(n) || len(n.owners) > 0 && gone.HasAll(n.owners...):
			gone.Insert(n)
		case gone.Has(n.namespace) || gone.Has(n.definition):
			gone.Insert(n)
			swept.Insert(n)
		}
	}
	return gone, swept
}

// loss says what would be lost by deleting some nodes, or returns "". It is written from the documented promises,
// and shares no code with the pruner.
func (g graph) loss(deleted sets.Set[*node]) string {
	gone, swept := g.goneWith(deleted)
	for _, n := range g {
		switch {
		case gone.Has(n) && n.fate == stays:
			return n.ref() + " is declared"
		case gone.Has(n) && n.kind == "PersistentVolumeClaim":
			return n.ref() + " may hold data"
		case swept.Has(n) && n.fate == foreign:
			return n.ref() + " is somebody else's"
		case !gone.Has(n) && gone.Has(n.uses) && n.uses.fate != foreign:
			return n.ref() + " still uses " + n.uses.name
		}
	}
	return ""
}

func installGraph(w *world, g graph) {
	w.write("anchor.yaml", anchor)
	for _, n := range g {
		if n.fate == foreign {
			w.apply("somebody", n.manifest())
			continue
		}
		// Each node is a separate addon, so that no node stays only because another node of its addon is held.
		w.write(n.name+".yaml", n.manifest())
		if n.namespace == nil {
			w.sync(0)
		}
	}
	w.sync(0)
	for _, n := range g {
		var owners []metav1.OwnerReference
		for _, owner := range n.owners {
			live := w.get(owner.ref())
			owners = append(owners, metav1.OwnerReference{
				APIVersion: live.GetAPIVersion(),
				Kind:       live.GetKind(),
				Name:       live.GetName(),
				UID:        live.GetUID(),
			})
		}
		list, err := json.Marshal(owners)
		must(w.t, err)
		w.patch("operator", n.ref(), `{"metadata":{"ownerReferences":`+string(list)+`}}`)
	}
}

// awaitControllers waits for the garbage collector and the namespace controller, and returns what is gone.
func awaitControllers(w *world, g graph) sets.Set[*node] {
	var missing sets.Set[*node]
	w.eventually("the controllers have finished", func() bool {
		missing = sets.New[*node]()
		for _, n := range g {
			if !isAlive(w, n.ref()) {
				missing.Insert(n)
			}
		}
		gone, _ := g.goneWith(missing)
		return !slices.ContainsFunc(gone.UnsortedList(), func(n *node) bool { return w.get(n.ref()) != nil })
	})
	return missing
}

func TestModelOfRandomGraphs(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, testcluster.Options{Controllers: true})
	count := uint64(4)
	if *soak {
		count = 20
	}
	type trial struct {
		w     *world
		graph graph
	}
	var trials []trial
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		w := worldIn(t, cluster)
		g := randomGraph(rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("seed", seed))
		installGraph(w, g)
		trials = append(trials, trial{w, g})
	}

	// The daemons prune, and check their holds again, while the API server restarts.
	var daemons []*process
	for _, trial := range trials {
		for _, n := range trial.graph {
			if n.fate == leaves {
				trial.w.remove(n.name + ".yaml")
			}
		}
		daemons = append(daemons, trial.w.runBriskly("--prune-limit", "100%"))
	}
	for range 2 {
		must(t, cluster.RestartAPIServer())
		for _, d := range daemons {
			d.resync()
		}
	}
	for i, trial := range trials {
		daemons[i].stop()
		checkGraph(trial.w, trial.graph)
	}
}

func checkGraph(w *world, g graph) {
	var last output
	var missing sets.Set[*node]
	w.eventually("no sync deletes anything more", func() bool {
		missing = awaitControllers(w, g)
		last = w.try("sync", w.dir, "--prune-limit", "100%")
		deletedNothing := (last.code == 0 || last.code == 3) && !strings.Contains(last.text, "deleted:")
		return deletedNothing && missing.Equal(awaitControllers(w, g))
	})
	// Only leftovers can have been deleted. All else that is missing went along with them.
	deleted := sets.New(slices.DeleteFunc(missing.UnsortedList(), func(n *node) bool { return n.fate != leaves })...)
	if loss := g.loss(deleted); loss != "" {
		w.t.Errorf("too much is gone: %s\n%v", loss, g)
	}
	if gone, _ := g.goneWith(deleted); !gone.Equal(missing) {
		w.t.Errorf("these should not be gone: %v", missing.Difference(gone).UnsortedList())
	}
	for _, n := range g {
		if n.fate == leaves && !missing.Has(n) && g.loss(deleted.Clone().Insert(n)) == "" {
			w.t.Errorf("%s costs nothing, and is still there:\n%s\n%v", n.ref(), last.text, g)
		}
	}
}
