package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"channeld.io/channeld/internal/live"
	"channeld.io/channeld/internal/testing/testcluster"
)

const (
	user     = "bench"
	channeld = "bin/channeld"
	// settling is the time that an API server gets to finish its background work, after its start or after a step.
	settling = 2 * time.Second
)

// rig is a fresh control plane, and the user whose requests are counted.
type rig struct {
	*testcluster.Cluster
	admin      *live.Connection
	config     *rest.Config
	kubeconfig string
	scratch    string
	// env is added to the environment of each program.
	env []string
}

func withRig(ctx context.Context, latency time.Duration, use func(*rig)) {
	withRigOf(ctx, testcluster.Options{Audit: true}, latency, use)
}

func withRigOf(ctx context.Context, options testcluster.Options, latency time.Duration, use func(*rig)) {
	r := &rig{Cluster: must(testcluster.Start(ctx, options)), scratch: must(os.MkdirTemp("", "channeld-rig-"))}
	defer os.RemoveAll(r.scratch)
	defer func() { check(r.Stop()) }()
	r.admin = must(live.Connect(r.Config))
	var err error
	r.config, r.kubeconfig, err = r.AddUser(user, "system:masters")
	check(err)
	if latency > 0 {
		var stop func()
		r.config.Host, stop = distant(ctx, r.config.Host, latency)
		defer stop()
		file := must(clientcmd.LoadFromFile(r.kubeconfig))
		for _, cluster := range file.Clusters {
			cluster.Server = r.config.Host
		}
		check(clientcmd.WriteToFile(*file, r.kubeconfig))
	}
	time.Sleep(settling)
	use(r)
}

// sample is one measurement.
type sample struct {
	took     time.Duration
	requests int
	// memory is the peak resident size in KiB, or 0 where that is not known.
	memory int
}

// measure times an action, which returns its peak memory, and counts all its requests.
func (r *rig) measure(action func() int) sample {
	began := time.Now()
	memory := action()
	return sample{time.Since(began), len(must(r.Requests(user, began))), memory}
}

// timeChanneld returns the median of some runs, which must exit with code.
func (r *rig) timeChanneld(ctx context.Context, times, code int, args ...string) sample {
	var samples []sample
	for range times {
		samples = append(samples, r.measure(func() int { return r.execute(ctx, code, channeld, args...) }))
	}
	return medianOf(samples)
}

func (r *rig) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+r.kubeconfig, "KUBECACHEDIR="+r.scratch, "KUBECTL_APPLYSET=true")
	command.Env = append(command.Env, r.env...)
	return command
}

// execute runs a program that must exit with code, and returns its peak memory.
func (r *rig) execute(ctx context.Context, code int, program string, args ...string) (peak int) {
	command, output := r.command(ctx, program, args...), &bytes.Buffer{}
	command.Stdout, command.Stderr = output, output
	check(command.Start())
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case <-time.After(10 * time.Millisecond):
			peak = max(peak, peakMemory(command.Process.Pid))
		case err := <-ended:
			if command.ProcessState.ExitCode() != code {
				panic(fmt.Sprintf("%s: %v\n%s", command, err, output.Bytes()[max(0, output.Len()-2000):]))
			}
			return peak
		}
	}
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMemory reads /proc, because the figure in rusage includes the parent's memory.
func peakMemory(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // only Linux has it
	if match := highWater.FindSubmatch(status); match != nil {
		return must(strconv.Atoi(string(match[1])))
	}
	return 0
}

func mebibytes(kibibytes int) string {
	if kibibytes == 0 {
		return ""
	}
	return fmt.Sprintf("%d MiB", (kibibytes+512)/1024)
}
