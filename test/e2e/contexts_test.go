package e2e

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"channeld.io/channeld/internal/report/fleet"
	"channeld.io/channeld/internal/testing/testcluster"
	"channeld.io/channeld/internal/testing/testremote"
)

// contexts is a kubeconfig of several clusters, each with a world of the same name.
type contexts struct {
	w      *world
	config api.Config
}

// withContexts returns a copy of the world whose commands use a new kubeconfig. The method add fills that
// kubeconfig.
func withContexts(w *world) *contexts {
	viewer := *w
	viewer.kubeconfig = filepath.Join(w.t.TempDir(), "kubeconfig")
	return &contexts{&viewer, *api.NewConfig()}
}

// add adds a context with the cluster and the user of another kubeconfig. If server is set, it replaces the
// cluster's address.
func (c *contexts) add(name, kubeconfig, server string) {
	loaded, err := clientcmd.LoadFromFile(kubeconfig)
	must(c.w.t, err)
	context := loaded.Contexts[loaded.CurrentContext]
	c.config.Clusters[name] = loaded.Clusters[context.Cluster]
	c.config.AuthInfos[name] = loaded.AuthInfos[context.AuthInfo]
	c.config.Clusters[name].Server = cmp.Or(server, c.config.Clusters[name].Server)
	c.config.Contexts[name] = &api.Context{Cluster: name, AuthInfo: name}
	must(c.w.t, clientcmd.WriteToFile(c.config, c.w.kubeconfig))
}

// newTwin returns a world with the same source and names, in a cluster of its own.
func newTwin(w *world, t *testing.T) *world {
	twin := worldIn(t, ownCluster(t, testcluster.Options{}))
	twin.name, twin.dir = w.name, w.dir
	twin.apply("test", namespace("$NS"), namespace("$NS-state"))
	return twin
}

// addTroubled adds the contexts hanging and stranger.
func (c *contexts) addTroubled(from *world) {
	front := testremote.Serve(c.w.t, http.NotFoundHandler())
	front.Set(testremote.Hanging)
	c.add("hanging", from.kubeconfig, "https://"+front.Host)
	_, stranger, err := from.cluster.AddUser(from.name + "-stranger")
	must(c.w.t, err)
	c.add("stranger", stranger, "")
}

func TestAFleetIsShownAsClustersByAddonsAndAPipelineWaitsForIt(t *testing.T) {
	staging := newWorld(t)
	prod := newTwin(staging, t)
	repository := testremote.NewRepository(t, staging.dir)
	sync := []string{"sync", "file://" + repository.Path, "--channel", "$NS"}
	c := withContexts(staging)
	c.add("staging", staging.kubeconfig, "")
	c.add("prod", prod.kubeconfig, "")
	c.w.channeld(0, "status", "--all-contexts").has("empty", "prod: It has no channel in namespace $NS-state")

	staging.write("dns.yaml", configMap("a"))
	first := repository.Commit()
	staging.channeld(0, sync...)
	prod.channeld(0, sync...)
	staging.write("ingress.yaml", configMap("b"))
	second := repository.Commit()
	staging.channeld(0, sync...)
	table := strings.Join(strings.Fields(c.w.channeld(0, "status", "--all-contexts").stdout), " ")
	equal(t, "the table", table, c.w.expand("CLUSTER CHANNEL REVISION dns ingress "+
		"prod $NS "+first[:12]+" (behind) Applied - "+
		"staging $NS "+second[:12]+" Applied Applied"))

	c.w.channeld(0, "status", "--contexts", "staging", "--wait", "--revision", second)
	c.w.channeld(0, "status", "--all-contexts", "--wait", "--revision", first)
	c.w.channeld(1, "status", "--all-contexts", "--wait", "--revision", second, "--timeout", "1s").
		has("prod: timed out: the channel is at revision " + first)
	waiting := startProcess(c.w, newCommand(c.w, binary, "status", "--all-contexts", "--wait", "--revision", second))
	prod.channeld(0, sync...)
	waiting.wait().exits(0).lacks("behind")

	c.addTroubled(staging)
	var f fleet.Fleet
	must(t, json.Unmarshal([]byte(c.w.channeld(1, "status", "--all-contexts", "-o", "json").
		has("2 clusters could not be read").stdout), &f))
	var rows []string
	for _, row := range f.Rows {
		rows = append(rows, row.Context+" "+string(row.Trouble))
	}
	equal(t, "the rows", strings.Join(rows, ", "), "hanging unreachable, prod , staging , stranger forbidden")
	equal(t, "the revision of prod", f.Rows[1].Revision, second)
	c.w.channeld(2, "status", "--contexts", "prdo").has("prod")
}
