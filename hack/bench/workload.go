package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"channeld.io/channeld/internal/testing/corpus"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

const objectsPerAddon = 20

// component is ten objects of a typical addon. Each addon has two components.
const component = `apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME, namespace: bench, labels: {app: NAME}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAME, labels: {app: NAME}}
rules:
- apiGroups: [""]
  resources: [pods, services, endpoints]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: NAME, labels: {app: NAME}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME}
subjects:
- {kind: ServiceAccount, name: NAME, namespace: bench}
---
apiVersion: v1
kind: Secret
metadata: {name: NAME, namespace: bench, labels: {app: NAME}}
data: {token: bm90LWEtcmVhbC10b2tlbg==}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME, namespace: bench, labels: {app: NAME}}
data:
  value: VALUE
  NAME.conf: |
    listen = 0.0.0.0:8080
    upstream = NAME.bench.svc.cluster.local
---
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME-flags, namespace: bench, labels: {app: NAME}}
data: {verbose: "false", workers: "4"}
WORKLOAD
WORKLOAD`

const serviceAndDeployment = `---
apiVersion: v1
kind: Service
metadata: {name: PART, namespace: bench, labels: {app: NAME}}
spec:
  selector: {app: PART}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: PART, namespace: bench, labels: {app: NAME}}
spec:
  replicas: 2
  selector:
    matchLabels: {app: PART}
  template:
    metadata:
      labels: {app: PART}
    spec:
      serviceAccountName: NAME
      containers:
      - name: PART
        image: example.com/PART:1.2.3
        args: [--config=/etc/NAME/NAME.conf]
        ports:
        - {name: http, containerPort: 8080}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
        readinessProbe:
          httpGet: {path: /ready, port: http}
        volumeMounts:
        - {name: config, mountPath: /etc/NAME}
      volumes:
      - name: config
        configMap: {name: NAME}`

// generate writes a Namespace and addons. The first addon holds value.
func generate(dir string, addons int, value string) string {
	write(filepath.Join(dir, "00-namespace.yaml"), "apiVersion: v1\nkind: Namespace\nmetadata: {name: bench}\n")
	template := component
	for _, part := range []string{"NAME-api", "NAME-worker"} {
		template = strings.Replace(template, "WORKLOAD", strings.ReplaceAll(serviceAndDeployment, "PART", part), 1)
	}
	for addon := range addons {
		var documents []string
		for _, half := range []string{"a", "b"} {
			filler := strings.NewReplacer("NAME", fmt.Sprint("addon", addon, half), "VALUE", value)
			documents = append(documents, filler.Replace(template))
			value = "same"
		}
		write(filepath.Join(dir, fmt.Sprintf("addon%d.yaml", addon)), strings.Join(documents, "\n---\n")+"\n")
	}
	return dir
}

func write(file, text string) {
	check(os.MkdirAll(filepath.Dir(file), 0o750))
	check(os.WriteFile(file, []byte(text), 0o600))
}

// steps are timed in this order, on one cluster.
var steps = []string{"first install", "unchanged", "one change", "prune 20%"}

// workload holds a tree for each step.
type workload struct {
	title   string
	trees   []string
	latency time.Duration
	// targets are the speedups that the project aims for, by step.
	targets []float64
	// runs, if set, replaces the flag.
	runs int
	// changed is a ConfigMap whose value is "one" at first and "two" after the change.
	changed manifest.ID
}

func workloadFor(ctx context.Context, part, dir string) (workload, bool) {
	switch part {
	case "real":
		return realAddons(ctx, dir)
	case "10000":
		w := generated(dir, 10_000)
		w.runs = *largeRuns
		return w, true
	case "remote":
		w := generated(dir, 1000)
		w.title, w.latency = w.title+", 20 ms away", 20*time.Millisecond
		return w, true
	}
	return generated(dir, must(strconv.Atoi(part))), true
}

func generated(dir string, objects int) workload {
	addons := objects / objectsPerAddon
	first := generate(dir+"/1", addons, "one")
	targets := []float64{2, 10, 10, 5}
	if objects >= 1000 {
		targets = []float64{2.5, 25, 25, 10}
	}
	return workload{
		targets: targets,
		title:   fmt.Sprintf("%d objects", objects),
		trees:   []string{first, first, generate(dir+"/2", addons, "two"), generate(dir+"/3", addons*4/5, "two")},
		changed: manifest.NewID(manifest.ConfigMap, "bench", "addon0a"),
	}
}

// realAddons is the plain addons of the corpus as one channel.
func realAddons(ctx context.Context, dir string) (workload, bool) {
	root, err := corpus.Find()
	if err != nil {
		log.Print("Skipping the real addons: ", err)
		return workload{}, false
	}
	w := workload{targets: []float64{2.5, 15, 15, 5}, changed: manifest.NewID(manifest.ConfigMap, "default", "changed")}
	for i, value := range []string{"one", "one", "two", "two"} {
		tree := fmt.Sprint(dir, "/", i)
		check(os.CopyFS(tree, os.DirFS(root+"/plain")))
		// The first of these addons repeats objects of another addon. The second refuses every apply of its own CRDs
		// after the first apply, which would make the peers fail.
		gone := []string{"kube-state-metrics", "gateway-api/gateway.networking.k8s.io_vap_safeupgrades.yaml"}
		if i == 3 {
			gone = append(gone, "dashboard", "flannel", "ingress-nginx", "local-path-provisioner")
		}
		for _, name := range gone {
			check(os.RemoveAll(filepath.Join(tree, name)))
		}
		changed := `apiVersion: v1
kind: ConfigMap
metadata: {name: changed, namespace: default}
data: {value: ` + value + "}\n"
		write(tree+"/changed.yaml", changed)
		w.trees = append(w.trees, tree)
	}
	w.title = fmt.Sprintf("Real addons, %d objects", len(declared(ctx, w.trees[0])))
	return w, true
}

func declared(ctx context.Context, tree string) []channel.Declaration {
	c := must(channel.Load(ctx, os.DirFS(tree), ".", channel.Options{}))
	check(c.Err())
	return c.Declarations(nil, "default")
}
