package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

var firstSeed = flag.Uint64("seed", 1, "the seed of the model test's first history")

// model is what a source declares, and what else must be in the cluster.
type model struct {
	w      *world
	random *rand.Rand
	serial int

	// addonOf and valueOf are keyed by "Kind/name".
	addonOf, valueOf map[string]string
	broken           sets.Set[string]
	others           sets.Set[string]

	source    published
	recipient string
	// formOf says how each addon is written.
	formOf map[string]string
}

const modelAddons = 5

var modelKinds = []string{"ConfigMap", "Secret", "ServiceAccount"}

func pick[T any](m *model, items []T) T { return items[m.random.IntN(len(items))] }

func (m *model) fresh(prefix string) string {
	m.serial++
	return fmt.Sprint(prefix, m.serial)
}

func (m *model) anyAddon() string { return fmt.Sprint("addon", m.random.IntN(modelAddons)) }

// live returns the UID of each object of the test's.
func (m *model) live() map[string]string {
	uids := map[string]string{}
	for _, kind := range modelKinds {
		for _, object := range m.w.list(kind, "$NS", "value") {
			uids[kind+"/"+object.GetName()] = string(object.GetUID())
		}
	}
	return uids
}

func manifestOf(ref, value string) string {
	kind, name := path.Split(ref)
	return object("v1", path.Clean(kind), name+", labels: {value: "+value+"}")
}

func (m *model) publish() {
	m.w.remove(".")
	m.w.write("base/notes.txt", "The source is a folder of what is published.")
	m.w.write(modelDir+"anchor.yaml", anchor)
	documents := map[string][]string{}
	for _, ref := range slices.Sorted(maps.Keys(m.addonOf)) {
		documents[m.addonOf[ref]] = append(documents[m.addonOf[ref]], manifestOf(ref, m.valueOf[ref]))
	}
	for addon := range m.broken {
		documents[addon] = append(documents[addon], "kind: [")
	}
	for addon, texts := range documents {
		m.writeAddon(addon, strings.Join(texts, "\n---\n"))
	}
	m.source.publish()
}

const modelDir = "clusters/prod/"

func (m *model) writeAddon(addon, text string) {
	switch file := modelDir + addon + ".yaml"; {
	case m.formOf[addon] == "chart":
		m.w.chart(modelDir+addon, "", text)
	case m.formOf[addon] == "encrypted" && !m.broken.Has(addon):
		encrypt(m.w, m.recipient, file, text, "--encrypted-regex", "^labels$")
	case m.formOf[addon] == "variables":
		m.w.write(file, strings.NewReplacer("{value: v", "{value: '${LETTER}", "}}", "'}}").Replace(text))
	default:
		m.w.write(file, text)
	}
}

// newModel chooses the source's scheme by the seed, and the form of each addon at random.
func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		w: worldIn(t, shared), random: rand.New(rand.NewPCG(seed, 0)),
		addonOf: map[string]string{}, valueOf: map[string]string{}, formOf: map[string]string{},
		broken: sets.New[string](), others: sets.New[string](),
	}
	m.recipient = withKey(m.w)
	m.source = published{source: m.w.dir + "/" + modelDir, publish: func() string { return "" }}
	if remote, at := slices.Sorted(maps.Keys(schemes)), int(seed)%(len(schemes)+1); at < len(remote) {
		m.source = schemes[remote[at]](m.w)
		m.source.source = strings.Replace(m.source.source, "s3://state/fleet/", "s3://state/fleet/"+modelDir, 1)
	}
	for i := range modelAddons {
		m.formOf[fmt.Sprint("addon", i)] = pick(m, []string{"plain", "chart", "encrypted", "variables"})
	}
	return m
}

// step makes one random change to the source or the cluster.
func (m *model) step() string {
	declared := slices.Sorted(maps.Keys(m.addonOf))
	ours := sets.List(sets.KeySet(m.live()).Difference(m.others))
	action := pick(m, []string{
		"add",
		"add",
		"add",
		"change",
		"remove",
		"remove",
		"move",
		"rename",
		"break",
		"mend",
		"mend",
		"foreign",
		"copy",
		"edit",
		"delete",
	})
	switch {
	case action == "add" || len(declared) == 0 || len(ours) == 0:
		ref := m.fresh(pick(m, modelKinds) + "/o")
		action, m.addonOf[ref], m.valueOf[ref] = "add", m.anyAddon(), m.fresh("v")
	case action == "change":
		m.valueOf[pick(m, declared)] = m.fresh("v")
	case action == "remove":
		delete(m.addonOf, pick(m, declared))
	case action == "move":
		m.addonOf[pick(m, declared)] = m.anyAddon()
	case action == "rename":
		from, to := m.addonOf[pick(m, declared)], m.fresh("renamed")
		for ref := range m.addonOf {
			if m.addonOf[ref] == from {
				m.addonOf[ref] = to
			}
		}
	case action == "break":
		m.broken.Insert(m.anyAddon())
	case action == "mend":
		m.broken.Clear()
	default:
		m.changeByHand(action, pick(m, ours))
	}
	return action
}

func (m *model) changeByHand(action, ref string) {
	other := path.Dir(ref) + "/" + m.fresh(action)
	switch action {
	case "foreign":
		m.w.apply("somebody", manifestOf(other, "theirs"))
		m.others.Insert(other)
	case "copy":
		copyObject(m.w, ref, path.Base(other))
		m.others.Insert(other)
	case "edit":
		m.w.patch("kubectl-edit", ref, `{"metadata":{"labels":{"value":"edited"}}}`)
	case "delete":
		m.w.delete(ref)
	}
}

// pass runs a sync, which may crash, and checks the cluster against the model.
func (m *model) pass(crash bool) {
	m.publish()
	before := m.live()
	sync := []string{"sync", m.source.source, "--channel", "$NS", "--var", "LETTER=v", "--prune-limit", "100%"}
	sync = append(sync, m.source.args...)
	if crash {
		runDisturbed(m.w, 1+m.random.IntN(25), faults[m.random.IntN(3)].fault, sync...)
	} else {
		m.w.channeld(min(1, len(m.broken)), sync...)
	}
	after := m.live()
	for ref, uid := range before {
		if (m.addonOf[ref] != "" || m.others.Has(ref) || len(m.broken) > 0) && after[ref] != uid {
			m.w.t.Fatalf("%s was deleted", ref)
		}
	}
	if crash {
		return
	}
	for ref, addon := range m.addonOf {
		if !m.broken.Has(addon) {
			labels := fmt.Sprintf(`{"channeld.io/addon":%q,"channeld.io/channel":"$NS","value":%q}`, addon, m.valueOf[ref])
			m.w.wantField(ref, ".metadata.labels", labels)
		}
	}
	left := sets.KeySet(after).Difference(m.others).Difference(sets.KeySet(m.addonOf))
	if len(left) > 0 && len(m.broken) == 0 {
		m.w.t.Fatalf("left behind: %v", sets.List(left))
	}
}

func TestModelOfRandomHistories(t *testing.T) {
	t.Parallel()
	histories, rounds := uint64(5), 10
	if *soak {
		histories, rounds = 40, 40
	}
	for seed := *firstSeed; seed < *firstSeed+histories; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			m.pass(false)
			var history []string
			defer func() {
				if t.Failed() {
					t.Log(history)
				}
			}()
			for range rounds {
				for range 1 + m.random.IntN(5) {
					history = append(history, m.step())
				}
				crash := m.random.IntN(3) == 0
				history = append(history, fmt.Sprint("sync, crash=", crash))
				m.pass(crash)
			}
			m.broken.Clear()
			m.pass(false)
		})
	}
}
