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
		status := "{loadBalancer: {ingress: [" + ingress + "]}}"
		return "{apiVersion: v1, kind: Service, spec: {type: " + kind + "}, status: " + status + "}"
	}
	claim := func(mode string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [" + mode + "]}}"
	}
	pod := func(spec string) string {
		template := "{spec: {" + spec + "}}"
		return "{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: default}, spec: {template: " + template + "}}"
	}
	for name, test := range map[string]struct {
		object string
		want   brakes.Details
	}{
		"an IP address": {service("LoadBalancer", "{ip: 192.0.2.1}"), addressed},
		"a host name": {
			object: service("LoadBalancer", "{hostname: lb.example.com}"),
			want:   brakes.Details{Address: "lb.example.com"},
		},
		"no address yet":       {service("LoadBalancer", ""), none},
		"no longer a balancer": {service("ClusterIP", "{ip: 192.0.2.1}"), none},
		"ReadWriteOnce":        {claim("ReadWriteOnce"), brakes.Details{SingleNode: true}},
		"ReadWriteOncePod":     {claim("ReadWriteOncePod"), brakes.Details{SingleNode: true}},
		"ReadWriteMany":        {claim("ReadWriteOnce, ReadWriteMany"), none},
		"a priority":           {pod("priorityClassName: system-cluster-critical"), isCritical},
		"a host port": {
			object: pod("containers: [{ports: [{containerPort: 80}, {containerPort: 5353, hostPort: 53, protocol: UDP}]}]"),
			want:   brakes.Details{HostUses: hostPort53},
		},
		"the host's network": {
			object: pod("hostNetwork: true, containers: [{ports: [{containerPort: 80}]}]"),
			want:   brakes.Details{HostUses: []string{"the host's network", "host port 80/TCP"}},
		},
		"a claim among its disks": {
			object: pod("volumes: [{emptyDir: {}}, {persistentVolumeClaim: {claimName: data}}]"),
			want:   brakes.Details{Claims: dataClaim},
		},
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
