// Controlplane gets the programs of the test control plane into the cache, so
// that a first build does not count against a test's time limit.
package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"

	"channeld.io/channeld/internal/testing/testcluster"
)

func main() {
	kubectl, err := testcluster.Binary(context.Background(), testcluster.Kubectl)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Control plane:", filepath.Dir(kubectl))
}
