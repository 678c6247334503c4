package e2e

import (
	"encoding/base64"
	"path/filepath"
	"testing"

	"channeld.io/channeld/internal/testing/testcluster"
)

const fleetDir = "../../examples/fleet"

func TestEachClusterOfTheExampleFleetSyncs(t *testing.T) {
	for cluster, replicas := range map[string]string{"dev": "1", "staging": "1", "prod": "3"} {
		t.Run(cluster, func(t *testing.T) {
			w := newWorldAlone(t, testcluster.Options{})
			w.env = []string{"SOPS_AGE_KEY_FILE=" + fleetDir + "/example-key.txt", "PATH=" + filepath.Dir(sops)}
			args := []string{fleetDir + "/clusters/" + cluster, "--vars-from", "configmap/kube-system/cluster-settings"}
			w.channeld(0, append([]string{"validate"}, args...)...).has("4 addons, 7 objects")
			w.channeld(1, append([]string{"diff"}, args...)...).has("Hello from " + cluster).lacks("only-an-example")
			w.channeld(0, append([]string{"sync"}, args...)...).has("8 created")
			w.wantField("Deployment/shop/greeter", ".spec.replicas", replicas)
			w.wantField("Secret/shop/api-token", ".data.API_TOKEN", base64.StdEncoding.EncodeToString([]byte("only-an-example")))
			w.channeld(0, append([]string{"sync"}, args...)...).has("8 unchanged")
		})
	}
}
