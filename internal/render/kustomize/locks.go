package kustomize

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/kyaml/openapi"
)

// schemaLock guards the OpenAPI schema, which kustomize keeps in global variables. Builds may
// share the schema after it is loaded, unless a build brings its own schema.
var schemaLock sync.RWMutex

// errOwnSchema ends a build that shares the schema and turns out to need the schema for itself.
var errOwnSchema = errors.New("the kustomization has an openapi field")

// locks holds what a build takes away from other builds: the schema, and a processor core.
type locks struct {
	releaseCore  func()
	sharesSchema bool
	// hasOwnSchema is set when a kustomization with an openapi field has been read.
	hasOwnSchema bool
}

func (l *locks) schemaLocker() sync.Locker {
	if l.sharesSchema {
		return schemaLock.RLocker()
	}
	return &schemaLock
}

func (l *locks) lockSchema() {
	l.schemaLocker().Lock()
	if l.sharesSchema {
		openapi.Schema()
	}
}

// finish unlocks the schema at the end of a build.
func (l *locks) finish() {
	if l.hasOwnSchema && !l.sharesSchema {
		openapi.ResetOpenAPI() // Otherwise the next build would use this build's schema.
	}
	l.schemaLocker().Unlock()
}

// checkSchema notes whether a kustomization brings its own schema, and fails if the build shares the schema.
func (l *locks) checkSchema(kustomization *yaml.Node) error {
	for pair := range slices.Chunk(kustomization.Content, 2) {
		l.hasOwnSchema = l.hasOwnSchema || strings.EqualFold(pair[0].Value, "openapi")
	}
	if l.needsExclusiveSchema() {
		return errOwnSchema
	}
	return nil
}

// needsExclusiveSchema reports whether the build must be repeated without sharing the schema.
func (l *locks) needsExclusiveSchema() bool { return l.hasOwnSchema && l.sharesSchema }

// whileWaiting lets other builds go ahead while this build waits for a download or a chart.
func (l *locks) whileWaiting(wait func()) {
	l.releaseCore()
	if !l.hasOwnSchema {
		l.schemaLocker().Unlock()
		defer l.lockSchema()
	}
	wait()
}
