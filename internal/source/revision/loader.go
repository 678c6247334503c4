package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"channeld.io/channeld/internal/render/helm"
	"channeld.io/channeld/internal/render/secrets/sops"
	"channeld.io/channeld/internal/source"
	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/channel/spec"
)

// restLimit is how long a load keeps trying to read a local source that changes during each read.
const restLimit = 6 * time.Second

// Options configure a Loader.
type Options struct {
	// Source.Timeout also bounds the wait for a kustomization, a chart or a decryption.
	Source    source.Options
	Variables *spec.Variables
	// Cluster is nil if there is no cluster. Charts then use KubeVersion and Namespace.
	Cluster                *helm.Cluster
	KubeVersion, Namespace string
	GeneratedValues        *helm.SharedValues
	// SkipSecrets and Name are as in channel.Options.
	SkipSecrets bool
	Name        string
}

// Loader makes the revisions of one source. It is not safe for concurrent use.
type Loader struct {
	source  *source.Source
	options channel.Options
	cluster *helm.Cluster
	latest  *Revision
	inputs  *source.Inputs
	edited  time.Time
}

// NewLoader checks location, which need not exist yet.
func NewLoader(location string, options Options) (*Loader, error) {
	src, err := source.New(location, options.Source)
	if err != nil {
		return nil, err
	}
	cache := &channel.Cache{}
	if options.Source.Timeout > 0 {
		cache.SetTimeout(options.Source.Timeout, options.Source.Ready)
	}
	loader := &Loader{source: src, options: channelOptions(options), cluster: options.Cluster}
	loader.options.Cache = cache
	if options.Cluster != nil {
		options.Cluster.Record.SourceName = src.Location.Name
		options.Cluster.Reader.Changed = options.Source.Ready
	}
	return loader, nil
}

func channelOptions(options Options) channel.Options {
	renderer := &helm.Renderer{
		Cluster:         options.Cluster,
		KubeVersion:     options.KubeVersion,
		GeneratedValues: options.GeneratedValues,
	}
	o := channel.Options{
		Decrypt:     sops.Decrypt,
		RenderChart: renderer.Render,
		Variables:   options.Variables,
		SkipSecrets: options.SkipSecrets,
		Name:        options.Name,
	}
	if c := options.Cluster; c != nil {
		o.Cluster, o.Namespace, o.KubernetesVersion = c, c.Record.DefaultNamespace, c.Reader.Connection.KubernetesVersion
		return o
	}
	if options.Namespace != "" {
		o.Namespace = func(context.Context, string) (string, error) { return options.Namespace, nil }
	}
	if options.KubeVersion != "" {
		o.KubernetesVersion = func(context.Context) (string, error) { return options.KubeVersion, nil }
	}
	return o
}

// Inputs returns what the last load has read, even if that load made no new revision.
func (l *Loader) Inputs() *source.Inputs { return l.inputs }

// Load polls the source. If nothing has changed, it returns the same revision as before.
func (l *Loader) Load(ctx context.Context, mode source.PollMode) *Revision {
	if l.cluster != nil {
		l.cluster.Reader.Age()
	}
	next := l.readAtRest(ctx, mode)
	previous := cmp.Or(l.latest, &Revision{})
	next.Location = l.source.Location
	next.Serial = previous.Serial + 1
	next.Found = next.Found || previous.Found
	next.seen = time.Now()
	if next.Inputs.EditedInPlace(cmp.Or(l.inputs, &source.Inputs{})) {
		l.edited = next.seen
	}
	next.Edited = l.edited
	l.inputs = next.Inputs
	if ctx.Err() != nil {
		// The result of an interrupted load says nothing about the source.
		next.Err = context.Cause(ctx)
	}
	if next.Err == nil {
		next.ID = cmp.Or(next.ID, next.Inputs.Commit(), next.Channel.Revision[:12])
	} else {
		next.Channel, next.ID, next.Ancestors = previous.Channel, previous.ID, previous.Ancestors
	}
	if l.latest == nil || !next.addsNothingTo(l.latest) {
		l.latest = next
	}
	return l.latest
}

// readAtRest reads the source again and again, until no file changes during a read.
func (l *Loader) readAtRest(ctx context.Context, mode source.PollMode) *Revision {
	deadline := time.Now().Add(restLimit)
	for pause := time.Millisecond; ; pause = min(2*pause, source.Quiet) {
		next := l.read(ctx, mode)
		moved := next.Inputs.ChangedPath()
		if moved == "" {
			return next
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			return &Revision{Err: fmt.Errorf("%s keeps changing while it is read", moved), Found: true, Inputs: next.Inputs}
		}
		time.Sleep(pause)
	}
}

func (l *Loader) read(ctx context.Context, mode source.PollMode) *Revision {
	artifact, err := l.source.Fetch(ctx, mode)
	next := &Revision{Err: err, Found: err == nil}
	options := l.options
	options.Fetch = artifact.Get
	if options.Variables != nil {
		variables := *options.Variables
		variables.Files = artifact.Local()
		options.Variables = &variables
	}
	switch {
	case err != nil:
	case artifact.Snapshot != nil:
		next.ID, next.Ancestors = artifact.Name(), artifact.Snapshot.Ancestors
		next.Channel, next.Err = channel.LoadRemote(ctx, artifact.Address, &artifact.Snapshot.Remote, options)
	default:
		next.Channel, next.Err = channel.Load(ctx, artifact.Files, artifact.Path, options)
		_, err := os.Stat(l.source.Location.Shown)
		next.Found = err == nil
		if errors.Is(err, fs.ErrNotExist) && next.Err != nil {
			next.Err = fmt.Errorf("the source %s does not exist", l.source.Location.Shown)
		}
	}
	next.Inputs = artifact.Inputs()
	return next
}
