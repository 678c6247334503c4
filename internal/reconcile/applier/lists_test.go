package applier

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
	"sigs.k8s.io/yaml"
)

func decode(t *testing.T, text string) (decoded any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &decoded); err != nil {
		t.Fatal(err)
	}
	return decoded
}

func TestAnObstacleIsClearedInTheItemThatTheManifestMeans(t *testing.T) {
	for name, test := range map[string]struct{ field, current, desired, want string }{
		"a default that no longer fits": {
			field:   "strategy.rollingUpdate",
			current: "strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}",
			desired: "strategy: {type: Recreate}",
			want:    "strategy: {type: Recreate}",
		},
		"items match by name, not by place": {
			field:   "env[0].value",
			current: "env: [{name: theirs, value: a}, {name: ours, value: b}]",
			desired: "env: [{name: ours, valueFrom: {key: c}}]",
			want:    "env: [{name: theirs, value: a}, {name: ours, valueFrom: {key: c}}]",
		},
		"two kinds of volume in one": {
			field:   "volumes[1].secret",
			current: "volumes: [{name: b, emptyDir: {}}, {name: a, emptyDir: {}}]",
			desired: "volumes: [{name: a, emptyDir: {}}, {name: b, secret: {}}]",
			want:    "volumes: [{name: b, secret: {}}, {name: a, emptyDir: {}}]",
		},
		"a list in a list": {
			field:   "containers[0].env[0].value",
			current: "containers: [{name: sidecar, env: [{name: a, value: b}]}, {name: app, env: [{name: a, value: b}]}]",
			desired: "containers: [{name: app, env: [{name: a}]}]",
			want:    "containers: [{name: sidecar, env: [{name: a, value: b}]}, {name: app, env: [{name: a}]}]",
		},
		"a duplicate resets the list": {
			field:   "ports[1]",
			current: "ports: [{name: web, port: 80}]",
			desired: "ports: [{name: web, port: 8080}]",
			want:    "ports: [{name: web, port: 8080}]",
		},
		"a list that the manifest lacks": {"ports[0]", "ports: [{port: 80}]", "{}", "ports: [{port: 80}]"},
		"an item that the manifest lacks": {
			field:   "env[1].value",
			current: "env: [{name: a}, {name: b, value: c}]",
			desired: "env: [{name: a}]",
			want:    "env: [{name: a}, {name: b, value: c}]",
		},
		"items with no name": {"rules[0].host", "rules: [{host: a}]", "rules: [{path: b}]", "rules: [{host: a}]"},
		"an index that is no number": {
			field:   "env[a].value",
			current: "env: [{name: a, value: b}]",
			desired: "env: [{name: a}]",
			want:    "env: [{name: a, value: b}]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := align(decode(t, test.current), decode(t, test.desired), stepSyntax.FindAllString(test.field, -1), 0)
			if diff := cmp.Diff(decode(t, test.want), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAManagedFieldIsFoundInAManifestsList(t *testing.T) {
	const whole = "{ports: [{port: 53, protocol: UDP, name: udp}, {port: 53, name: tcp}], finalizers: [a, b]}"
	port := func(number int, protocol string) *value.FieldList {
		return fieldpath.KeyByFields("port", number, "protocol", protocol)
	}
	for name, test := range map[string]struct {
		field fieldpath.Path
		rest  string
	}{
		"by its keys": {
			fieldpath.MakePathOrDie("ports", port(53, "UDP")),
			"{ports: [{port: 53, name: tcp}], finalizers: [a, b]}",
		},
		"by a key's default": {
			fieldpath.MakePathOrDie("ports", port(53, "TCP"), "name"),
			"{ports: [{port: 53, protocol: UDP, name: udp}, {port: 53}], finalizers: [a, b]}",
		},
		"by its value": {
			fieldpath.MakePathOrDie("finalizers", value.NewValueInterface("a")),
			"{ports: [{port: 53, protocol: UDP, name: udp}, {port: 53, name: tcp}], finalizers: [b]}",
		},
		"no such item":        {fieldpath.MakePathOrDie("ports", port(80, "TCP"), "name"), whole},
		"no such field in it": {fieldpath.MakePathOrDie("ports", port(53, "UDP"), "nodePort"), whole},
	} {
		t.Run(name, func(t *testing.T) {
			if got := has(decode(t, whole), test.field); got != (test.rest != whole) {
				t.Errorf("has is %t", got)
			}
			if diff := cmp.Diff(decode(t, test.rest), remove(decode(t, whole), test.field)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
