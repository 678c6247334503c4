package record

// Release is what is known of a chart's release, in whichever addon it is.
type Release struct {
	Addon string `json:"addon"`
	// Installed is the spec.Release.Digest with which its install has finished, and
	// Upgraded is set once it has been rendered as an upgrade.
	Installed string `json:"installed,omitempty"`
	Upgraded  bool   `json:"upgraded,omitempty"`
	// Drawn is set once its random values have been saved.
	Drawn bool `json:"drawn,omitempty"`
	// Hooks counts those of its objects that need not exist.
	Hooks int `json:"hooks,omitempty"`
	Run   Run `json:"run"`
}

// Run is an install or an upgrade: hooks, the other objects, and hooks again.
type Run struct {
	// Count tells it from earlier runs for the same Content, a digest of the release's objects.
	Count   int    `json:"count"`
	Content string `json:"content"`
	Install bool   `json:"install,omitempty"`
	// Resumed is set for an install whose objects an earlier run has applied.
	Resumed bool `json:"resumed,omitempty"`
	// Webhooks is a digest of the UIDs of the webhook configurations that it has left.
	Webhooks string `json:"webhooks,omitempty"`

	Stage Stage `json:"stage"`
	// Done counts the hooks of the stage that are behind it. Failure says how the next has failed.
	Done    int    `json:"done,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// Stage is how far a Run has come.
type Stage string

// The stages, in order.
const (
	PreHooks  Stage = "pre-hooks"
	Applying  Stage = "applying"
	PostHooks Stage = "post-hooks"
	Finished  Stage = "finished"
)

// At returns the run at the beginning of a stage.
func (r Run) At(stage Stage) Run {
	r.Stage, r.Done, r.Failure = stage, 0, ""
	return r
}
