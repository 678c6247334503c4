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

// Request is a chart, and what it is rendered for.
type Request struct {
	*render.Chart
	IsUpgrade bool
	// KubeVersion is the server's. If it is empty, it is the one that Helm assumes.
	KubeVersion string
	// Offline has the chart see the API versions that Helm assumes.
	Offline bool
	// Placeholders stand in for all that the chart draws.
	Placeholders bool
}

// Topic is what a Question is about.
type Topic int

// The topics, each with its answer.
const (
	// Serves is whether the cluster has APIVersion, which may end in a kind: "true" or nothing.
	Serves Topic = iota + 1
	// AllServed is a JSON list of all for which Serves is true.
	AllServed
	// Lookup is the JSON of an object or a list, or nothing.
	Lookup
	// Draw is the JSON of the value that was drawn under the key Name, or nothing.
	Draw
)

// Question is what a template wants to know.
type Question struct {
	Topic                             Topic
	APIVersion, Kind, Namespace, Name string
}

// Result is what a chart has rendered. Files are named from the top of the source.
type Result struct {
	Files []render.File
	// Draws holds all that were used, new ones too.
	Draws  map[string]json.RawMessage
	Faults []Fault
}

// Fault is something wrong with a chart or its values. Only its message may quote a value.
type Fault struct{ Place, Message string }

func (f Fault) Error() string { return f.Place + ": " + f.Message }

// message is what the child sends: a question, or else its result.
type message struct {
	Question *Question
	Template string
	Result   *Result
}

type answer struct{ Data []byte }

const (
	// workerVariable tells the program that it is the child.
	workerVariable = "CHANNELD_HELM_WORKER"
	// deadline is for a child that has not kept to its own limits.
	deadline = 3 * time.Minute
	// A child that has run for slowRender lets another start, so that a template which
	// loops does not hold up other charts.
	slowRender = 2 * time.Second
)

var children = parallel.NewTurns(runtime.GOMAXPROCS(0), runtime.GOMAXPROCS(0)+2, slowRender)

// Render runs a child. An error is that of ask, or of the child itself.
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
	context.AfterFunc(ctx, func() { _ = child.Wait() }) // it is killed, and has had its say
	return gob.NewEncoder(input), gob.NewDecoder(output), nil
}
