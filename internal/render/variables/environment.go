// Package variables finds the values of ${NAME}, and the types of the fields that the values go
// into. Package substitute then puts the values into YAML.
package variables

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/pkg/channel/spec"
	"channeld.io/channeld/pkg/manifest"
)

// Cluster reads whole objects. Both methods return nil for an object that does not exist.
type Cluster interface {
	Object(context.Context, manifest.ID) (*unstructured.Unstructured, error)
	Definition(context.Context, schema.GroupKind) (*unstructured.Unstructured, error)
}

// Value is the value of a variable. The zero Value is for a variable that is not set.
type Value struct {
	Text           string
	Set, Sensitive bool
}

// Options configure an Environment.
type Options struct {
	Variables spec.Variables
	// Declared holds the objects that the previous load has found in the source. They are used
	// instead of the cluster's copies.
	Declared Declared
	// Cluster is nil if there is no cluster.
	Cluster Cluster
	Decrypt func(context.Context, secrets.Encrypted) ([]byte, error)
	// SkipSecrets is channel.Options.SkipSecrets.
	SkipSecrets bool
}

// Environment holds the variables of one load. It reads their sources when the first variable
// is needed, so a source without variables makes no request. It is safe for concurrent use.
type Environment struct {
	options Options
	types   fieldTypes

	once   sync.Once
	values values
	err    error
	// hasUnknown is set if a Secret or an encrypted file was skipped, so any variable may be set there.
	hasUnknown bool
}

// New returns the Environment for one load.
func New(options Options) *Environment {
	return &Environment{
		options: options,
		values:  values{},
		types: fieldTypes{
			declared:    options.Declared.definitions,
			cluster:     options.Cluster,
			definitions: map[schema.GroupKind]*unstructured.Unstructured{},
		},
	}
}

// Lookup returns the value of a variable. It fails if any source of variables cannot be read.
func (e *Environment) Lookup(ctx context.Context, name string) (Value, error) {
	if text, given := e.options.Variables.Values[name]; given {
		return Value{Text: text, Set: true}, nil
	}
	e.once.Do(func() { e.err = e.readSources(ctx) })
	if !e.values[name].Set && e.hasUnknown {
		return Value{Text: secrets.UnknownValue, Set: true, Sensitive: true}, e.err
	}
	return e.values[name], e.err
}

func (e *Environment) readSources(ctx context.Context) error {
	for _, source := range e.options.Variables.From {
		var err error
		if source.File != "" {
			err = e.readFile(ctx, source.File)
		} else {
			err = e.readObject(ctx, source.Object)
		}
		if err != nil {
			return secrets.Safe(fmt.Errorf("variables come from %s: %w", source, err))
		}
	}
	return nil
}

func (e *Environment) readObject(ctx context.Context, id manifest.ID) error {
	if declared := e.options.Declared.sources[id]; declared != nil {
		return e.values.addObject(declared.Unstructured(), false)
	}
	if e.options.SkipSecrets && id.GroupKind() == manifest.Secret {
		e.hasUnknown = true
		return nil
	}
	if e.options.Cluster == nil {
		return errors.New("the source does not declare it, and no cluster is asked: give the values with --var or a file")
	}
	object, err := e.options.Cluster.Object(ctx, id)
	switch {
	case err != nil:
		return err
	case object == nil:
		return errors.New("it is neither in the source nor in the cluster: create it")
	}
	return e.values.addObject(object, false)
}

func (e *Environment) readFile(ctx context.Context, name string) error {
	// The file is not part of the source, so it does not count towards the source's limits.
	reader := files.NewReader(e.options.Variables.Files, &files.Usage{})
	file, err := reader.Enter(files.Root(), name)
	if err != nil {
		return err
	}
	data, err := reader.Read(file)
	if err != nil {
		return err
	}
	encrypted, isEncrypted := secrets.Detect(name, data)
	if isEncrypted {
		data, err = e.options.Decrypt(ctx, encrypted)
		if err != nil {
			return err
		}
		e.hasUnknown = e.hasUnknown || e.options.SkipSecrets
	}
	return e.values.addFile(name, data, isEncrypted)
}
