package plain

import (
	"context"
	"errors"

	"channeld.io/channeld/internal/render"
	"channeld.io/channeld/internal/render/remote"
	"channeld.io/channeld/pkg/channel/spec"
)

// Download renders a file that has been fetched by itself.
type Download struct {
	Parser *Parser
	// Name is the file's name for messages.
	Name    string
	Fetched remote.Result
	// Verify fails if the file is not the one that the source means. If Verify is nil, the output is Unpinned.
	Verify func(render.Hashes) error
}

// Render implements render.Renderer.
func (d Download) Render(ctx context.Context, load *render.Load) *render.Output {
	if d.Fetched.Content == nil {
		return d.notFetched()
	}
	releaseCore := load.TakeCore()
	parsed := d.Parser.Parse(load, d.Name, d.Fetched.Content.Data)
	releaseCore()
	if d.Verify == nil {
		unpinned := *Parsed{parsed}.Render(ctx, load)
		unpinned.Unpinned = true
		return &unpinned
	}
	switch err := d.Verify(parsed.Hashes); {
	case err == nil:
		return Parsed{parsed}.Render(ctx, load)
	case d.Fetched.Err != nil && parsed.Err == nil:
		// This is an older copy, so the real fault is the failed download and not the hash.
		return d.notFetched()
	default:
		return render.Failed(d.Name, err)
	}
}

func (d Download) notFetched() *render.Output {
	return &render.Output{Name: d.Name, Err: d.Fetched.Err, Loading: errors.Is(d.Fetched.Err, spec.ErrStillLoading)}
}
