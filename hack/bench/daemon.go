package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/testing/testcluster"
)

const (
	trials  = 21
	idleFor = 30 * time.Second
	foreign = 20_000
)

// withDaemon runs the daemon on a link to tree, until its first pass is recorded.
func (r *rig) withDaemon(ctx context.Context, tree string, use func(link string, pid int)) {
	link := r.scratch + "/current"
	swap(link, tree)
	r.withDaemonOn(ctx, []string{link}, func(pid int) { use(link, pid) })
}

func (r *rig) withDaemonOn(ctx context.Context, args []string, use func(pid int)) {
	daemon := r.command(ctx, channeld, append([]string{"run", "--channel", "bench", "--listen="}, args...)...)
	log := must(daemon.StderrPipe())
	check(daemon.Start())
	defer func() { check(errors.Join(daemon.Process.Signal(syscall.SIGTERM), daemon.Wait())) }()
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "Pass finished"); {
		check(ctx.Err())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }() // ends with the daemon
	// In a long install, a pass reports the addons that are done while others are still being applied.
	for bytes.Contains(must(r.command(ctx, channeld, "status", "--channel", "bench").Output()), []byte("Waiting")) {
		time.Sleep(settling)
	}
	time.Sleep(settling)
	use(daemon.Process.Pid)
}

func swap(link, target string) {
	check(os.Symlink(target, link+".new"))
	check(os.Rename(link+".new", link))
}

// until returns the time from the start of an action until a ConfigMap is changed to a value.
func (r *rig) until(ctx context.Context, name, value string, action func()) time.Duration {
	configMaps := r.admin.Core.ConfigMaps("bench")
	list := must(configMaps.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name}))
	stream := must(configMaps.Watch(ctx, metav1.ListOptions{
		FieldSelector:   "metadata.name=" + name,
		ResourceVersion: list.ResourceVersion,
	}))
	defer stream.Stop()
	began := time.Now()
	action()
	for event := range stream.ResultChan() {
		if object, ok := event.Object.(*corev1.ConfigMap); ok && object.Data["value"] == value {
			return time.Since(began)
		}
	}
	panic("ConfigMap " + name + " never got the value " + value)
}

func (r *rig) since(began time.Time) []testcluster.Request {
	return slices.DeleteFunc(must(r.Requests(user, began)), testcluster.Request.Upkeep)
}

// cpuTime is the time that a process's threads have run, by Linux's scheduler.
func cpuTime(pid int) (total time.Duration) {
	for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		total += time.Duration(must(strconv.Atoi(strings.Fields(string(must(os.ReadFile(file))))[0])))
	}
	return total
}

func measureDaemon(ctx context.Context, dir string) {
	table("The daemon", "", "measured")
	withRig(ctx, 0, func(r *rig) {
		const addons = 2000 / objectsPerAddon
		r.withDaemon(ctx, generate(dir+"/start", addons, "start"), func(link string, pid int) {
			var swaps, repairs []time.Duration
			var writes []int
			for i := range trials {
				value := fmt.Sprint("v", i)
				tree, began := generate(dir+"/"+value, addons, value), time.Now()
				swaps = append(swaps, r.until(ctx, "addon0a", value, func() { swap(link, tree) }))
				time.Sleep(300 * time.Millisecond)
				writes = append(writes, len(r.since(began)))
				repairs = append(repairs, r.repair(ctx, fmt.Sprint("addon", i, "b")))
				time.Sleep(300 * time.Millisecond)
			}
			row("link swap to live object, 2,000 objects", spread(swaps))
			row("hand edit to its repair", spread(repairs))
			row("requests for one change", fmt.Sprintf("%d (worst %d)", median(writes), slices.Max(writes)))
			began, cpu := time.Now(), cpuTime(pid)
			time.Sleep(idleFor)
			cost := fmt.Sprintf("%d requests, %s of CPU", len(r.since(began)), milliseconds(cpuTime(pid)-cpu))
			row("idle for "+idleFor.String(), cost)
		})
	})
	tree := generate(dir+"/memory", 1000/objectsPerAddon, "one")
	for _, others := range []int{0, foreign} {
		withRig(ctx, 0, func(r *rig) {
			r.fill(ctx, others, nil)
			r.withDaemon(ctx, tree, func(_ string, pid int) {
				row(fmt.Sprintf("peak memory, installing 1,000 objects beside %d of others'", others), mebibytes(peakMemory(pid)))
			})
		})
	}
}

// fill creates ConfigMaps that belong to no channel, in the namespace of the workload.
func (r *rig) fill(ctx context.Context, count int, finalizers []string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bench"}}
	_, err := r.admin.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		check(err)
	}
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint("a-foreign-", i)
	}
	check(errors.Join(parallel.Map(names, parallel.Requests, func(name string) error {
		_, err := r.admin.Core.ConfigMaps("bench").Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"owner": "others"}, Finalizers: finalizers},
			Data:       map[string]string{"a": strings.Repeat("x", 500)},
		}, metav1.CreateOptions{})
		return err
	})...))
}
