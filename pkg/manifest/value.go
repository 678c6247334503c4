package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

const maxDepth = 200

var errTooDeep = fmt.Errorf("values are nested more than the limit of %d deep", maxDepth)

// literal is a number or a boolean. It remembers how it was written, so that an error can tell its author to quote
// it.
type literal struct {
	encoded string
	node    *yaml.Node
}

func (l literal) MarshalJSON() ([]byte, error) { return []byte(l.encoded), nil }

// booleans are the words that YAML 1.1 reads as booleans. kubectl reads YAML 1.1.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
}

// converter turns the syntax trees of one file into maps, slices, strings,
// literals and nils.
type converter struct {
	file string
	// secret is set while the document is a Secret. Errors then do not quote its keys.
	secret      bool
	lastKeyWins bool
}

func (c *converter) at(node *yaml.Node) Position { return Position{c.file, node.Line} }

// document converts a whole object, or a patch of one.
func (c *converter) document(node *yaml.Node) (any, error) {
	c.secret = isSecret(node)
	if c.secret {
		if err := checkSecretKeys(c.file, node, ""); err != nil {
			return nil, err
		}
	}
	return c.value(node, 0)
}

func (c *converter) value(node *yaml.Node, depth int) (any, error) {
	if depth > maxDepth {
		return nil, c.at(node).Errorf("%w", errTooDeep)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.value(node.Alias, depth+1)
	case yaml.MappingNode:
		return c.mapping(node, depth)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, child := range node.Content {
			item, err := c.value(child, depth+1)
			if err != nil {
				return nil, err
			}
			items[i] = item
		}
		return items, nil
	default:
		value, err := scalar(node)
		if err != nil {
			return nil, c.at(node).Errorf("%w", err)
		}
		return value, nil
	}
}

// mapping keeps keys as they are written. kubectl would turn the key on into true.
func (c *converter) mapping(node *yaml.Node, depth int) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merges []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if unaliased(key).Kind != yaml.ScalarNode {
			return nil, c.at(key).Errorf("a key is not text: quote a value that begins with {; %s", templateAdvice)
		}
		name := unaliased(key).Value
		if _, repeated := fields[name]; repeated && !c.lastKeyWins {
			return nil, c.repeated(key, name, depth)
		}
		value, err := c.value(node.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.Tag != "!!merge" {
			fields[name] = value
		} else if several, ok := value.([]any); ok {
			merges = append(merges, several...)
		} else {
			merges = append(merges, value)
		}
	}
	if !mergeUnder(fields, merges) {
		return nil, c.at(node).Errorf("<< merges something that is not a mapping")
	}
	return fields, nil
}

func (c *converter) repeated(key *yaml.Node, name string, depth int) error {
	switch {
	case depth == 0:
		return c.at(key).Errorf("key %q is repeated: is a --- missing between two objects?", name)
	case c.secret:
		return c.at(key).Errorf("this key is repeated: remove one")
	}
	return c.at(key).Errorf("key %q is repeated: remove one", name)
}

func mergeUnder(fields map[string]any, merges []any) bool {
	for _, merge := range merges {
		defaults, ok := merge.(map[string]any)
		if !ok {
			return false
		}
		for name, value := range defaults {
			if _, set := fields[name]; !set {
				fields[name] = value
			}
		}
	}
	return true
}

func scalar(node *yaml.Node) (any, error) {
	if truth, ok := booleans[node.Value]; ok && (node.Style == 0 || node.Tag == "!!bool") {
		return literal{strconv.FormatBool(truth), node}, nil
	}
	switch node.Tag {
	case "!!str", "!!timestamp", "!!merge":
		return node.Value, nil
	case "!!null":
		if node.Anchor != "" && node.Value == "" {
			return nil, errors.New("a value begins with & and so is read as an anchor on nothing: quote it")
		}
		return nil, nil
	case "!!int", "!!float", "!!binary":
		return decodeScalar(node)
	default:
		return nil, errors.New("a value begins with ! and so is read as a YAML tag: quote it")
	}
}

func decodeScalar(node *yaml.Node) (any, error) {
	if n, err := strconv.ParseInt(node.Value, 0, 64); err == nil && node.Tag == "!!int" {
		return literal{strconv.FormatInt(n, 10), node}, nil
	}
	var value any
	if node.Decode(&value) == nil {
		if text, ok := value.(string); ok {
			return text, nil
		}
		if encoded, err := json.Marshal(value); err == nil {
			return literal{string(encoded), node}, nil
		}
	}
	return nil, fmt.Errorf("a value is no %s that Kubernetes can store: quote it", node.Tag)
}
