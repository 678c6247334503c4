package manifest

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"go.yaml.in/yaml/v3"
)

// These are the limits on what is parsed. A limit on a file's size is not enough: a syntax tree takes about 200
// bytes for each value, and a short alias can repeat a long text.
const (
	// MaxFileSize is the limit on one file, in bytes.
	MaxFileSize = 32 << 20
	// MaxDocumentValues is the limit on one document, because the whole syntax tree of a document is held in
	// memory.
	MaxDocumentValues = 2_000_000
	// MaxValues and MaxExpansion are the limits of a Budget.
	MaxValues    = 12_000_000
	MaxExpansion = 32 << 20

	// aliasedValueSize is how many bytes each aliased value counts towards MaxExpansion, in addition to its text.
	aliasedValueSize = 16
)

// The errors for input past a limit.
var (
	ErrTooManyValues    = fmt.Errorf("the source has more than the limit of %d million values", MaxValues/1_000_000)
	ErrTooMuchExpansion = fmt.Errorf("aliases expand to more than the limit of %d MiB in one source", MaxExpansion>>20)

	errDocumentTooLarge = fmt.Errorf(
		"a document has more than the limit of %d million values: split it", MaxDocumentValues/1_000_000)
)

// Cost measures the work of parsing a text.
type Cost struct {
	// Values is an upper bound on the keys and values in the text.
	Values int64
	// Expansion is the number of bytes that the text's aliases expand to.
	Expansion int64
}

// Budget bounds the cost of all the files of one source. The zero value is
// ready, and safe for concurrent use.
type Budget struct {
	values, expansion atomic.Int64
}

// Spend adds a cost to the total, and returns the result of Err.
func (b *Budget) Spend(cost Cost) error {
	b.values.Add(cost.Values)
	b.expansion.Add(cost.Expansion)
	return b.Err()
}

// Err returns an error if the total is over a limit.
func (b *Budget) Err() error {
	switch {
	case b.values.Load() > MaxValues:
		return ErrTooManyValues
	case b.expansion.Load() > MaxExpansion:
		return ErrTooMuchExpansion
	}
	return nil
}

// separators are the characters that can begin another key or value. Counting them gives an upper bound on the
// values in a document before the parser has built the document in memory.
var separators = [][]byte{{','}, {':'}, {'['}, {'{'}, {'\n'}, {'-', ' '}, {'?', ' '}}

// countValues returns the number of separators in a file, and in the file's largest document.
func countValues(text []byte) (total, largest int64) {
	for document := range bytes.SplitSeq(text, []byte("\n---")) {
		var count int64
		for _, separator := range separators {
			count += int64(bytes.Count(document, separator))
		}
		total += count
		largest = max(largest, count)
	}
	return total, largest
}

// aliasSizes remembers how large each anchored value of a file is.
type aliasSizes map[*yaml.Node]int64

// measuring is the entry in aliasSizes for an anchor whose value is still being measured.
const measuring = -1

// expansion returns the number of bytes that the aliases under a node expand to, without expanding them. If an
// alias is used inside its own anchor, expansion returns that alias as cycle.
func (s aliasSizes) expansion(node *yaml.Node) (size int64, cycle *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		return s.size(node)
	}
	return sum(node.Content, s.expansion)
}

// size returns how many bytes a node has with its aliases expanded.
func (s aliasSizes) size(node *yaml.Node) (size int64, cycle *yaml.Node) {
	if node.Kind != yaml.AliasNode {
		size, cycle = sum(node.Content, s.size)
		return size + aliasedValueSize + int64(len(node.Value)), cycle
	}
	size, known := s[node.Alias]
	switch {
	case size == measuring:
		return 0, node
	case known:
		return size, nil
	}
	s[node.Alias] = measuring
	size, cycle = s.size(node.Alias)
	s[node.Alias] = size
	return size, cycle
}

// sum adds up the sizes of nodes. The total stops just above MaxExpansion, so that nested aliases cannot overflow
// it.
func sum(nodes []*yaml.Node, measure func(*yaml.Node) (int64, *yaml.Node)) (total int64, cycle *yaml.Node) {
	for _, node := range nodes {
		size, cycle := measure(node)
		if cycle != nil {
			return 0, cycle
		}
		total = min(total+size, MaxExpansion+1)
	}
	return total, nil
}
