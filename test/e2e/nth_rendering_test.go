package e2e

import (
	"fmt"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

// writeRenderedRevision writes a source with a chart that has a generated password and a hook, an encrypted Secret, and
// a variable from the cluster.
func writeRenderedRevision(w *world, recipient string, n int) {
	w.chart("app", "",
		generatedPassword,
		versioned,
		configMap(fmt.Sprint("of-", n)),
		configMap(asHook("hook", "pre-install,pre-upgrade", 0, "")),
	)
	w.write("app/values.yaml", fmt.Sprint("version: ", n))
	encrypt(w, recipient, "key.yaml", secret("key", fmt.Sprintf("stringData: {a: %s%d}", marked, n)), onlyData...)
	w.write("plain.yaml", configMap("plain", fmt.Sprintf("data: {a: '${WORD}%d'}", n)))
}

func TestAFaultAtTheNthRequestOfARenderedSourceLeavesNoTrace(t *testing.T) {
	t.Parallel()
	cluster := ownCluster(t, testcluster.Options{})
	play := func(t *testing.T, n int, f fault) (requests int) {
		w := worldIn(t, cluster)
		recipient := withKey(w)
		w.apply("somebody", secret("variables", "stringData: {WORD: "+marked+"}"))
		sync := []string{"sync", w.dir, "--vars-from", "secret/$NS/variables"}
		var password string
		for revision := 1; revision <= 2; revision++ {
			writeRenderedRevision(w, recipient, revision)
			requests = max(requests, runDisturbed(w, n, f, sync...))
			if password == "" {
				password = w.field("Secret/password", ".data.password")
			}
			w.channeld(0, sync...)
			if password == "" {
				password = w.field("Secret/password", ".data.password")
			}
			w.wantField("Secret/password", ".data.password", password)
			w.wantField("ConfigMap/main", ".data.version", fmt.Sprint(revision))
			w.wantField("ConfigMap/plain", ".data.a", fmt.Sprint(marked, revision))
			w.present("ConfigMap/hook", "Secret/key", fmt.Sprint("ConfigMap/of-", revision))
			w.deleted(fmt.Sprint("ConfigMap/of-", revision-1))
		}
		w.writesNothing(func() { w.channeld(0, sync...) })
		w.kubectl("", "get", "-n", "$NS-state", "configmaps,events", "-o", "yaml").exits(0).keepsSecrets()
		return requests
	}
	eachFault(t, everyFourthRequest, play)
}

func TestAFetchThatIsCutAtTheNthByteChangesNothing(t *testing.T) {
	t.Parallel()
	cuts := int64(6)
	if *soak {
		cuts = 60
	}
	for name, start := range schemes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			p := start(w)
			documents, names := configMaps("a", 8)
			writeFleet(w, documents...)
			p.publish()
			sync := append([]string{"sync", p.source}, p.args...)
			before := p.Sent.Load()
			w.channeld(0, sync...)
			size, failures := p.Sent.Load()-before, 0
			for cut := range cuts {
				p.CutAt.Store(p.Sent.Load() + 1 + size*cut/cuts)
				result := w.try(sync...).lacks("deleted:", "updated:", "held:")
				result.keepsSecrets()
				failures += result.code
				w.present(names...)
			}
			equal(t, "whether the cuts have made a sync fail", failures > 0, true)
			p.CutAt.Store(0)
			w.channeld(0, sync...).has("9 unchanged")
		})
	}
}
