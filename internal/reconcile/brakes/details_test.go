package brakes_test

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"channeld.io/channeld/internal/reconcile/brakes"
)

func TestDetailsAreReadFromTheLiveObject(t *testing.T) {
	service := func(kind, ingress string) string {
		return "{apiVersion: v1, kind: Service, spec: {type: " + kind + "}, status: {loadBalancer: {ingress: [" + ingress + "]}}}"
	}
	claim := func(mode string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [" + mode + "]}}"
	}
	pod := func(spec string) string {
		return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: default}, spec: {template: {spec: {" + spec + "}}}}"
	}
	for name, test := range map[string]struct {
		object string
		want   brakes.Details
	}{
		"an IP address":           {service("LoadBalancer", "{ip: 192.0.2.1}"), addressed},
		"a host name":             {service("LoadBalancer", "{hostname: lb.example.com}"), brakes.Details{Address: "lb.example.com"}},
		"no address yet":          {service("LoadBalancer", ""), none},
		"no longer a balancer":    {service("ClusterIP", "{ip: 192.0.2.1}"), none},
		"ReadWriteOnce":           {claim("ReadWriteOnce"), brakes.Details{SingleNode: true}},
		"ReadWriteOncePod":        {claim("ReadWriteOncePod"), brakes.Details{SingleNode: true}},
		"ReadWriteMany":           {claim("ReadWriteOnce, ReadWriteMany"), none},
		"a priority":              {pod("priorityClassName: system-cluster-critical"), isCritical},
		"a host port":             {pod("containers: [{ports: [{containerPort: 80}, {containerPort: 5353, hostPort: 53, protocol: UDP}]}]"), brakes.Details{HostUses: hostPort53}},
		"the host's network":      {pod("hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]"), brakes.Details{HostUses: []string{"the host's network", "host port 80/TCP"}}},
		"a claim among its disks": {pod("volumes: [{emptyDir: {}}, {persistentVolumeClaim: {claimName: data}}]"), brakes.Details{Claims: dataClaim}},
	} {
		t.Run(name, func(t *testing.T) {
			var object unstructured.Unstructured
			if err := yaml.Unmarshal([]byte(test.object), &object); err != nil {
				t.Fatal(err)
			}
			if got := brakes.DetailsOf(&object); !reflect.DeepEqual(got, test.want) {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}
