package manifest_test

import (
	"fmt"

	"channeld.io/channeld/pkg/manifest"
)

func ExampleParse() {
	objects, err := manifest.Parse("dns.yaml", []byte(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system, labels: {canary: true}}
`))
	for _, object := range objects {
		fmt.Println(object.Position, object.ID)
	}
	fmt.Println(err)
	// Output:
	// dns.yaml:2 ServiceAccount kube-system/coredns
	// dns.yaml:8: ConfigMap kube-system/coredns: label "canary" is true, not a string: quote it
}
