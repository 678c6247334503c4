// Package plain renders single files of manifests, which may be encrypted or have variables.
package plain

import (
	"context"
	"errors"
	"sync"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/files"
	"channeld.io/channeld/internal/render/secrets"
	"channeld.io/channeld/internal/render/variables/substitute"
	"channeld.io/channeld/pkg/manifest"
)

// Parser parses the single files of one load. It is safe for concurrent use.
type Parser struct {
	// Intercept, if set, sees each file first. If it returns an error, the file is not parsed as
	// manifests, and the error becomes the file's Output.Err. A source format recognizes its own
	// files in this way, so that a file is read once and the answer is cached with the file.
	Intercept func(reader manifest.Reader, name string, data []byte) error

	// outputs holds a func() *render.Output for each files.Place.
	outputs sync.Map
}

// Read reads and parses a file, once in a load. It does not decrypt the file.
func (p *Parser) Read(load *render.Load, file files.Place) *render.Output {
	output, _ := p.outputs.LoadOrStore(file, sync.OnceValue(func() *render.Output {
		data, err := load.Files.Read(file)
		if err != nil {
			return render.Failed(file.Shown, err)
		}
		return p.Parse(load, file.Shown, data)
	}))
	return output.(func() *render.Output)()
}

// Parse parses the content of a file. It does not decrypt the content.
func (p *Parser) Parse(load *render.Load, name string, data []byte) *render.Output {
	return load.Parse(name, data, func(output *render.Output, reader manifest.Reader) {
		if p.Intercept != nil {
			if output.Err = p.Intercept(reader, name, data); output.Err != nil {
				return
			}
		}
		if load.Substitutes() {
			text, _ := manifest.Text(data) // If data is not text, reader.Parse reports that below.
			if substitute.Needed(text) && manifest.Encryption(name, text) == "" {
				output.Templates = []render.Template{{File: name, Text: text}}
				return
			}
		}
		output.Objects, output.Err = reader.Parse(name, data)
		if errors.Is(output.Err, manifest.ErrEncrypted) {
			output.Err = &encryptedError{output.Err, data}
		}
	})
}

// encryptedError is the error of a file that has to be decrypted before it can be parsed.
type encryptedError struct {
	error
	ciphertext []byte
}

func (e *encryptedError) Unwrap() error { return e.error }

// File renders a file of the source.
type File struct {
	Parser *Parser
	Place  files.Place
}

// Render implements render.Renderer.
func (f File) Render(ctx context.Context, load *render.Load) *render.Output {
	releaseCore := load.TakeCore()
	parsed := f.Parser.Read(load, f.Place)
	releaseCore()
	return Parsed{parsed}.Render(ctx, load)
}

// Parsed renders a file that a Parser has already parsed. It decrypts the file if necessary.
type Parsed struct{ Output *render.Output }

// Render implements render.Renderer.
func (p Parsed) Render(ctx context.Context, load *render.Load) *render.Output {
	encrypted, isEncrypted := errors.AsType[*encryptedError](p.Output.Err)
	if !isEncrypted {
		return p.Output
	}
	name, hashes := p.Output.Name, p.Output.Hashes
	return load.Follow(ctx, render.Recipe{Name: name, Given: hashes.Plain, Produce: func(job *render.Job) *render.Output {
		text, err := job.Decrypt(name, encrypted.ciphertext, secrets.AsManifest)
		output := &render.Output{Name: name, Hashes: hashes, Err: err}
		if err == nil {
			job.Add(output, render.Template{File: name, Text: text})
		}
		return output
	}})
}
