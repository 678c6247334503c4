package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// writeMixedAddons writes addons of ten objects in three kinds. The first object of the first addon holds value.
func writeMixedAddons(w *world, addons int, value string) {
	for a := range addons {
		documents, _ := configMaps(fmt.Sprintf("a%d-", a), 4)
		for i := range 3 {
			documents = append(documents, secret(fmt.Sprintf("a%d-%d", a, i)), account(fmt.Sprintf("a%d-%d", a, i)))
		}
		if a == 0 {
			documents[0] += "data: {a: " + value + "}"
		}
		w.write(fmt.Sprintf("addon%d.yaml", a), documents...)
	}
}

func wantRequests(w *world, what string, reads, writes int, action func()) {
	w.t.Helper()
	gotReads, gotWrites := w.requests(action)
	if len(gotReads) != reads || len(gotWrites) != writes {
		w.t.Errorf("%s takes %d reads and %d writes, want %d and %d:\n%s", what, len(gotReads), len(gotWrites), reads, writes,
			strings.Join(slices.Concat(gotReads, gotWrites[:min(10, len(gotWrites))]), "\n"))
	}
}

func TestRequestsFollowKindsAndChangesAndNotObjects(t *testing.T) {
	const discovery, record, kinds = 2, 1, 3
	for _, addons := range []int{5, 30} {
		t.Run(fmt.Sprint(addons, " addons"), func(t *testing.T) {
			w := newWorld(t)
			sync := func() { w.sync(0) }
			writeMixedAddons(w, addons, "one")
			wantRequests(w, "a first install", discovery+record+2*kinds, 10*addons+2*record, sync)
			wantRequests(w, "an unchanged source", discovery+record+kinds, 0, sync)
			writeMixedAddons(w, addons, "two")
			wantRequests(w, "one change", discovery+record+kinds, 1+record, sync)
			wantRequests(w, "status", 2*record, 0, func() { w.status() })
			w.remove("addon1.yaml")
			const pods, claims, secrets, event = 1, 1, 1, 1
			wantRequests(w, "pruning an addon", discovery+record+kinds+pods+claims+secrets, 10+record+event, sync)

			writeMixedAddons(w, addons, "two")
			d := w.run("--interval", "50ms")
			d.awaitLog(passFinished)
			wantRequests(w, "one change under the daemon", 0, 1+record, func() {
				d.after(func() { writeMixedAddons(w, 1, "three") }, "1 updated")
			})
		})
	}
}

func TestPruneEntriesOfOneKindShareAList(t *testing.T) {
	w := newWorld(t)
	var entries []string
	for i := range 30 {
		selector := fmt.Sprintf("labelSelector: 'addon.kops.k8s.io/name=$NS-%d,app.kubernetes.io/managed-by=kops'", i)
		kinds := fmt.Sprintf("[{kind: ConfigMap, %s}, {group: apps, kind: DaemonSet, %[1]s}]", selector)
		entries = append(entries, fmt.Sprintf("name: a%d, manifest: %[1]d.yaml, prune: {kinds: %s}", i, kinds))
		w.write(fmt.Sprint(i, ".yaml"), configMap(fmt.Sprint("c", i)))
	}
	w.write("channel.yaml", channelFile(entries...))
	w.sync(0)
	const discovery, record, own, selected = 2, 1, 1, 2
	wantRequests(w, "sixty entries", discovery+record+own+selected, 0, func() { w.sync(0) })
}
