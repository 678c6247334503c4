package record

// Release is what the record knows about a chart's release. The entry follows the release to another addon.
type Release struct {
	Addon string `json:"addon"`
	// Installed is the spec.Release.Digest with which the install has finished. Upgraded is set once the release has been
	// rendered as an upgrade.
	Installed string `json:"installed,omitempty"`
	Upgraded  bool   `json:"upgraded,omitempty"`
	// ValuesSaved is set once the release's generated values have been saved.
	ValuesSaved bool `json:"drawn,omitempty"`
	// Hooks counts the release's hooks. These objects need not exist.
	Hooks int `json:"hooks,omitempty"`
	Run   Run `json:"run"`
}

// Run is an install or an upgrade: hooks, the other objects, and hooks again.
type Run struct {
	// Count distinguishes this run from earlier runs for the same Content. Content is a digest of the release's objects.
	Count   int    `json:"count"`
	Content string `json:"content"`
	Install bool   `json:"install,omitempty"`
	// Resumed is set for an install whose objects an earlier run has applied.
	Resumed bool `json:"resumed,omitempty"`
	// Webhooks is a digest of the UIDs of the webhook configurations that existed after the run.
	Webhooks string `json:"webhooks,omitempty"`

	Stage Stage `json:"stage"`
	// Done counts the hooks of the stage that have finished. Failure says how the next hook has failed.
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
