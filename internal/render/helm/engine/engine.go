// Package engine renders a chart with Helm's own engine, in a child process: a template
// cannot be interrupted, and a process can. The child has no client and no
// environment. It asks its parent for whatever it needs to know of the cluster.
package engine

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/internal/render"
)

// Request is a chart together with the facts about the release and the cluster.
type Request struct {
	*render.Chart
	IsUpgrade bool
	// KubeVersion is the server's version. If it is empty, Helm's default is used.
	KubeVersion string
	// Offline gives the chart Helm's default API versions instead of the cluster's.
	Offline bool
	// Placeholders replaces every generated value by a placeholder.
	Placeholders bool
}

// Topic is what a Question is about.
type Topic int

// These are the topics. Each comment says what the answer is.
const (
	// Serves is answered with "true" if the cluster has APIVersion, and otherwise with nothing.
	// APIVersion may end in a kind.
	Serves Topic = iota + 1
	// AllServed is answered with a JSON list of all versions for which Serves is true.
	AllServed
	// Lookup is answered with the JSON of an object or a list, or nothing.
	Lookup
	// Generated is answered with the JSON of the value that is stored under the key Name, or nothing.
	Generated
)

// Question is what a template wants to know.
type Question struct {
	Topic                             Topic
	APIVersion, Kind, Namespace, Name string
}

// Result is what a chart has rendered. Files are named from the top of the source.
type Result struct {
	Files []render.File
	// Generated holds every generated value that the chart has used, whether stored or new.
	Generated map[string]json.RawMessage
	Faults    []Fault
}

// Fault is something wrong with a chart or its values. Only Message may quote a value.
type Fault struct{ Place, Message string }

func (f Fault) Error() string { return f.Place + ": " + f.Message }

// message is what the child sends. It holds a question or the result.
type message struct {
	Question *Question
	Template string
	Result   *Result
}

type answer struct{ Data []byte }

const (
	// workerVariable tells the program that it is the child.
	workerVariable = "CHANNELD_HELM_WORKER"
	// deadline ends a child that has failed to enforce its own limits.
	deadline = 3 * time.Minute
	// A child that has run for slowRender lets another child start, so that a template which
	// loops does not hold up other charts.
	slowRender = 2 * time.Second
)

var children = parallel.NewTurns(runtime.GOMAXPROCS(0), runtime.GOMAXPROCS(0)+2, slowRender)

// Render renders a chart in a child process. It returns an error if ask fails or the child dies.
// The chart's own faults are in the Result.
func Render(ctx context.Context, request Request, ask func(Question) ([]byte, error)) (*Result, error) {
	giveBack := children.Take()
	defer giveBack()

	ctx, stop := context.WithTimeout(ctx, deadline)
	defer stop()
	requests, messages, err := start(ctx)
	if err == nil {
		err = requests.Encode(request)
	}
	for err == nil {
		var m message
		err = messages.Decode(&m)
		if err != nil {
			break
		}
		if m.Question == nil {
			return m.Result, nil
		}
		data, failure := ask(*m.Question)
		if failure != nil {
			return nil, fmt.Errorf("%s: %w", m.Template, failure)
		}
		err = requests.Encode(answer{data})
	}
	return nil, fmt.Errorf("%s: the process that renders it has failed: %w", request.Path, err)
}

// start runs a child until ctx ends.
func start(ctx context.Context) (*gob.Encoder, *gob.Decoder, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	child := exec.CommandContext(ctx, program)
	child.Env = []string{workerVariable + "=1", "TZ=UTC"}
	input, err := child.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := child.Start(); err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = child.Wait() }) // The child has been killed, so its exit status means nothing.
	return gob.NewEncoder(input), gob.NewDecoder(output), nil
}
