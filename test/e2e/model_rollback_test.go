package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

// content is a version of an addon that asks for rollback. A bad content has an object that cannot be created.
type content struct {
	value string
	bad   bool
}

func publishContent(w *world, c content) {
	documents := []string{
		configMap("main", "data: {value: "+c.value+"}"),
		configMap("of-" + c.value),
		secret("key", "stringData: {a: "+marked+"}"),
	}
	if c.bad {
		documents = append(documents, configMap("homeless, namespace: $NS-none"))
	}
	w.write("app.yaml", documents...)
}

// wantContent checks that the cluster has the objects of one content, and no objects of any other content.
func wantContent(w *world, value string) {
	w.t.Helper()
	var names []string
	for _, object := range w.list("ConfigMap", "$NS", "channeld.io/addon") {
		names = append(names, object.GetName())
	}
	equal(w.t, "the ConfigMaps", fmt.Sprint(names), "[main of-"+value+"]")
	w.wantField("ConfigMap/main", ".data.value", value)
	w.present("Secret/key")
}

func TestAFaultAtTheNthRequestOfARollbackLeavesNoTrace(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, testcluster.Options{})
	play := func(t *testing.T, n int, f fault) int {
		w := worldIn(t, cluster)
		publishContent(w, content{value: "good"})
		syncUntilGood(w)
		uids := w.uid("ConfigMap/main") + w.uid("ConfigMap/of-good")

		publishContent(w, content{"bad", true})
		requests := runDisturbed(w, n, f, "sync", w.dir, quickTrial)
		w.sync(1, quickTrial).has("rolled-back: addon app")
		wantContent(w, "good")
		equal(t, "the UIDs", w.uid("ConfigMap/main")+w.uid("ConfigMap/of-good"), uids)
		eventsOf(w).keepsSecrets()
		return requests
	}
	eachFault(t, everyFourthRequest, play)
}

// rollbackModel is what must be known to tell which content an addon has.
type rollbackModel struct {
	w      *world
	source content
	// good holds the values of the good contents, the latest first. live is the value of the content in the cluster.
	good []string
	live string
}

func (m *rollbackModel) step(action, fresh string) {
	switch action {
	case "good", "bad":
		m.good = m.good[max(0, slices.Index(m.good, m.live)):]
		m.source, m.live = content{fresh, action == "bad"}, m.good[0]
		if action == "good" {
			m.good, m.live = []string{fresh, m.good[0]}, fresh
		}
		publishContent(m.w, m.source)
	case "retry":
		m.w.channeld(0, "retry", "app")
		m.live = m.good[0]
	case "rollback":
		previous := slices.Index(m.good, m.live) + 1
		if previous == len(m.good) {
			m.w.channeld(1, "rollback", "app")
			return
		}
		m.w.channeld(0, "rollback", "app")
		m.live = m.good[previous]
	case "drift":
		m.w.delete("ConfigMap/of-" + m.live)
	}
}

func TestModelOfRandomRollbacks(t *testing.T) {
	t.Parallel()
	histories, rounds := uint64(2), 8
	if *soak {
		histories, rounds = 24, 20
	}
	for seed := *firstSeed; seed < *firstSeed+histories; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := &rollbackModel{w: newWorld(t), source: content{value: "first"}, good: []string{"first"}, live: "first"}
			random := rand.New(rand.NewPCG(seed, 0))
			publishContent(m.w, m.source)
			syncUntilGood(m.w)
			for round := range rounds {
				action := []string{"good", "good", "bad", "bad", "retry", "rollback", "drift"}[random.IntN(7)]
				m.step(action, fmt.Sprint("v", round))
				crash := random.IntN(2) == 0
				t.Log(action, "crash:", crash)
				if crash {
					runDisturbed(m.w, 1+random.IntN(40), faults[random.IntN(3)].fault, "sync", m.w.dir, quickTrial)
				}
				if m.live == m.source.value {
					syncUntilGood(m.w)
				} else {
					m.w.sync(1, quickTrial).has("rolled-back: addon app")
				}
				wantContent(m.w, m.live)
			}
		})
	}
}
