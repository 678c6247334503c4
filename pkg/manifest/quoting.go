package manifest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"channeld.io/channeld/internal/base/untyped"
)

// textCheck finds values that YAML reads as numbers or booleans where Kubernetes needs a string. For some of these
// values, kubectl silently drops the whole map that holds them.
type textCheck struct {
	object *Object
	errs   []error
}

func checkText(object *Object, fields map[string]any) error {
	c := textCheck{object: object}
	c.metadata(untyped.Map(fields, "metadata"))
	kind := object.GroupKind()
	switch {
	case kind == ConfigMap || kind == Secret:
		for _, field := range []string{"data", "stringData", "binaryData"} {
			c.textMap(field, fields[field])
		}
	case kind == Service:
		c.textMap("selector", untyped.Map(fields, "spec")["selector"])
	case kind != CRD && StageOf(kind) != StageCustom:
		// The name of a field tells its type only in built-in kinds.
		c.walk(fields["spec"])
	}
	slices.SortFunc(c.errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(c.errs...)
}

func (c *textCheck) metadata(metadata map[string]any) {
	c.textMap("label", metadata["labels"])
	c.textMap("annotation", metadata["annotations"])
}

func (c *textCheck) walk(value any) {
	for _, item := range untyped.List(value) {
		c.walk(item)
	}
	fields := untyped.Map(value)
	for name, child := range fields {
		items := untyped.List(child)
		switch name {
		case "metadata":
			c.metadata(untyped.Map(fields, name))
		case "matchLabels", "nodeSelector":
			if untyped.Map(fields, name)["nodeSelectorTerms"] == nil {
				c.textMap(name, child)
			}
		case "args", "command":
			for i, item := range items {
				c.text(fmt.Sprintf("%s[%d]", name, i), item)
			}
		case "env":
			for _, item := range items {
				variable := untyped.Map(item)
				c.text(fmt.Sprintf("env %q", variable["name"]), variable["value"])
			}
		default:
			c.walk(child)
		}
	}
}

func (c *textCheck) textMap(what string, value any) {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		c.errs = append(c.errs, c.object.Position.Errorf("%s: %s: want a mapping of names to text", c.object.ID, what))
	}
	for key, entry := range entries {
		if _, isText := entry.(string); !isText {
			c.text(fmt.Sprintf("%s %q", what, key), entry)
		}
	}
}

func (c *textCheck) text(what string, value any) {
	if _, isText := value.(string); isText || value == nil {
		return
	}
	at := c.object.Position
	if l, ok := value.(literal); ok {
		at.Line = l.node.Line
	}
	c.errs = append(c.errs, at.Errorf("%s: %s %s", c.object.ID, what, notText(value, c.object.Sensitive)))
}

func notText(value any, secret bool) string {
	if l, ok := value.(literal); ok && !secret {
		return fmt.Sprintf("is %s, not a string: quote it", l.node.Value)
	}
	return "is not a string: quote it"
}
