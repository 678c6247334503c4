// Flux-ssa takes the place of Flux's kustomize-controller in the benchmark. It calls the same library as the
// controller does, in the same way, and keeps the inventory in a file.
//
//	flux-ssa DIRECTORY INVENTORY
package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimelog "sigs.k8s.io/controller-runtime/pkg/log"
)

// concurrency is the default of the controller's --concurrent-ssa.
const concurrency = 4

func main() {
	runtimelog.SetLogger(logr.Discard())
	if err := reconcile(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func reconcile(ctx context.Context, dir, inventory string) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1 // as the controller does where the server has priority and fairness
	c, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	manager := ssa.NewResourceManager(c, polling.NewStatusPoller(c, c.RESTMapper(), polling.Options{}), ssa.Owner{
		Field: "flux",
		Group: "bench.test",
	})
	manager.SetConcurrency(concurrency)
	objects, err := read(dir)
	if err != nil {
		return err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	manager.SetOwnerLabels(objects, "bench", "default")
	options := ssa.DefaultApplyOptions()
	options.WaitInterval = 100 * time.Millisecond // the default, 2 s, would only add sleep
	if _, err := manager.ApplyAllStaged(ctx, objects, options); err != nil {
		return err
	}
	return prune(ctx, manager, objects, inventory)
}

func read(dir string) (objects []*unstructured.Unstructured, err error) {
	err = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		found, err := utils.ReadObjects(bytes.NewReader(text))
		objects = append(objects, found...)
		return err
	})
	return objects, err
}

func prune(
	ctx context.Context, manager *ssa.ResourceManager, objects []*unstructured.Unstructured, inventory string,
) error {
	text, err := os.ReadFile(inventory)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	current := map[string]bool{}
	for _, declared := range objects {
		current[declared.GetAPIVersion()+" "+object.UnstructuredToObjMetadata(declared).String()] = true
	}
	var stale []*unstructured.Unstructured
	for line := range strings.SplitSeq(string(text), "\n") {
		if version, key, _ := strings.Cut(line, " "); line != "" && !current[line] {
			id, err := object.ParseObjMetadata(key)
			if err != nil {
				return err
			}
			stale = append(stale, &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": version, "kind": id.GroupKind.Kind, "metadata": map[string]any{
					"name":      id.Name,
					"namespace": id.Namespace,
				},
			}})
		}
	}
	options := ssa.DefaultDeleteOptions()
	options.Inclusions = manager.GetOwnerLabels("bench", "default")
	if _, err := manager.DeleteAll(ctx, stale, options); err != nil {
		return err
	}
	return os.WriteFile(inventory, []byte(strings.Join(slices.Collect(maps.Keys(current)), "\n")), 0o600)
}
