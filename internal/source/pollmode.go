package source

// PollMode says which remote addresses a poll of the source asks for again.
type PollMode int

// Each mode asks for more than the mode before it.
const (
	// Resume continues the last poll. It does not ask again for the addresses that were too slow for that poll.
	Resume PollMode = iota
	// Poll asks for the source itself, and for the manifests that the entries of a channel file name.
	Poll
	// PollAll also asks for the branches and URLs that kustomizations name.
	PollAll
	// PollWithoutFallback also forbids using an earlier snapshot when a server is down, because another replica may have
	// applied a later version since that snapshot.
	PollWithoutFallback
)
