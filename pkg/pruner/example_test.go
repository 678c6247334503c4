//go:build !nocluster

package pruner_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
	"channeld.io/channeld/pkg/pruner"
)

func ExamplePrune() {
	// The namespace example holds the ConfigMaps current and obsolete, both labelled app=web.
	config := exampleCluster()
	client := &cluster.Client{
		Dynamic: dynamic.NewForConfigOrDie(config), Discovery: discovery.NewDiscoveryClientForConfigOrDie(config),
	}

	const current = "{apiVersion: v1, kind: ConfigMap, metadata: {name: current, namespace: example}}"
	objects, err := manifest.Parse("web.yaml", []byte(current))
	if err != nil {
		log.Fatal(err)
	}
	spec := &pruner.PruneSpec{
		Kinds: []pruner.KindSpec{{Kind: "ConfigMap", Namespaces: []string{"example"}, LabelSelector: "app=web"}},
	}
	verdicts, err := pruner.Prune(context.Background(), client, objects, spec, pruner.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, verdict := range verdicts {
		fmt.Println(verdict.Decision, verdict.ID)
	}
	// Output: deleted ConfigMap example/obsolete
}
