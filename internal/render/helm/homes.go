package helm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/internal/base/untyped"
	"channeld.io/channeld/internal/render/helm/engine"
	"channeld.io/channeld/pkg/manifest"
)

// homes holds, for the key of each generated value, the fields in which the value was first seen.
// A field is written as "Kind/name.path".
//
// A template's calls of a function such as randAlphaNum are known only by their order. The order
// shifts when a lookup begins to find something, an option is turned on or a list grows. One user's
// password must not move to another user then, so each value stays with its homes.
type homes map[string][]string

// shortestTracked is the minimum length of a tracked text. A shorter text might appear in a field by chance.
const shortestTracked = 8

// trackedText returns a generated value if it is a text that can be recognized in objects, or "".
func trackedText(key string, value json.RawMessage) string {
	var text string
	if !engine.IsRandomText(key) || json.Unmarshal(value, &text) != nil || len(text) < shortestTracked {
		return ""
	}
	return text
}

// homesIn returns the fields of objects that contain each generated text, plainly or in base64.
func homesIn(objects []*manifest.Object, generated map[string]json.RawMessage) homes {
	forms := map[string][]string{}
	for key, value := range generated {
		if text := trackedText(key, value); text != "" {
			forms[key] = []string{strings.ToLower(text), strings.ToLower(base64.StdEncoding.EncodeToString([]byte(text)))}
		}
	}
	found := homes{}
	if len(forms) == 0 {
		return found
	}
	for _, object := range objects {
		name := strings.ToLower(object.Name)
		for _, form := range forms {
			name = strings.ReplaceAll(name, form[0], "*")
		}
		eachText(object.Kind+"/"+name, object.Unstructured().Object, func(field, text string) {
			if strings.HasPrefix(field, "Secret/"+name+".data.") {
				text = decode(text)
			}
			text = strings.ToLower(text)
			for key, form := range forms {
				if strings.Contains(text, form[0]) || strings.Contains(text, form[1]) {
					found[key] = append(found[key], strings.Replace(field, ".stringData.", ".data.", 1))
				}
			}
		})
	}
	for _, fields := range found {
		slices.Sort(fields)
	}
	return found
}

func eachText(field string, node any, visit func(field, text string)) {
	switch node := node.(type) {
	case string:
		visit(field, node)
	case map[string]any:
		for key, child := range node {
			eachText(field+"."+key, child, visit)
		}
	case []any:
		for _, item := range node {
			name := untyped.Name(item)
			eachText(field+"["+name+"]", item, visit)
		}
	}
}

// strays reports whether a value has been seen outside its homes, or a new value in the home of another value.
func (h homes) strays(seen homes) bool {
	taken := sets.New(slices.Concat(slices.Collect(maps.Values(h))...)...)
	for key, fields := range seen {
		own, known := h[key]
		if known && !sets.New(own...).HasAll(fields...) || !known && taken.HasAny(fields...) {
			return true
		}
	}
	return false
}

// assign returns, for each call, the key of the value that the call is to get. probed holds
// the fields that the result of each call goes into, and has an entry for every call.
func (h homes) assign(probed homes) map[string]string {
	assigned, given := map[string]string{}, sets.New[string]()
	calls := slices.Sorted(maps.Keys(probed))
	give := func(call string, keys ...string) {
		for _, key := range keys {
			fits := engine.SameGenerator(call, key) && sets.New(h[key]...).HasAny(probed[call]...)
			if assigned[call] == "" && fits && !given.Has(key) {
				assigned[call] = key
				given.Insert(key)
			}
		}
	}
	for _, call := range calls {
		give(call, call)
	}
	for _, call := range calls {
		give(call, slices.Sorted(maps.Keys(h))...)
	}
	for _, call := range calls {
		switch {
		case assigned[call] != "":
		case given.Has(call) || len(h[call]) > 0 && len(probed[call]) > 0:
			assigned[call] = fmt.Sprintf("%s %.8s", call, manifest.Hash(probed[call]...))
		default:
			assigned[call] = call
		}
	}
	return assigned
}

// with returns the union of two sets of homes.
func (h homes) with(others homes) homes {
	if len(h)+len(others) == 0 {
		return nil
	}
	joined := homes{}
	for _, some := range []homes{h, others} {
		for key, fields := range some {
			if len(fields) > 0 {
				joined[key] = sets.List(sets.New(joined[key]...).Insert(fields...))
			}
		}
	}
	return joined
}

// holds reports whether any field of an object is a home.
func (h homes) holds(kind, name string) bool {
	isIn := func(field string) bool { return strings.HasPrefix(field, kind+"/"+name+".") }
	return slices.ContainsFunc(slices.Concat(slices.Collect(maps.Values(h))...), isIn)
}
