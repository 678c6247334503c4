package applier

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// variable matches ${NAME} and ${NAME:=default}, as Flux and envsubst read them. It also matches $${NAME}, which
// those tools turn into ${NAME}.
var variable = regexp.MustCompile(`\$?\$\{([_A-Za-z]\w*)[^}]*\}`)

// checkVariables refuses to adopt an object that another tool has applied with its variables substituted. The apply
// would replace the values with the literal text ${NAME}.
func checkVariables(declared *manifest.Object, current *unstructured.Unstructured, summary *cluster.Object) error {
	if declared.Substituted || declared.Bears(manifest.LiteralMarkers) || declared.GroupKind() == manifest.CRD {
		return nil
	}
	liveTexts := textsOf(current)
	byFlux := slices.Contains(summary.Managers, "kustomize-controller") ||
		summary.Mark("kustomize.toolkit.fluxcd.io/name") != ""
	for _, text := range textsOf(declared.Unstructured()) {
		for _, match := range variable.FindAllStringSubmatch(text, -1) {
			isText := slices.ContainsFunc(liveTexts, func(live string) bool { return strings.Contains(live, match[0]) })
			if !isText && (byFlux || isFilledIn(text, liveTexts)) {
				return variableError(declared, match[1])
			}
		}
	}
	return nil
}

// isFilledIn reports whether one of the texts is the template with values in
// place of its variables.
func isFilledIn(template string, texts []string) bool {
	fixed := variable.Split(template, -1)
	for i := range fixed {
		fixed[i] = regexp.QuoteMeta(fixed[i])
	}
	pattern, err := regexp.Compile(`(?s)^` + strings.Join(fixed, ".*") + `$`)
	return err == nil && slices.ContainsFunc(texts, pattern.MatchString)
}

func variableError(declared *manifest.Object, name string) error {
	subject := "${" + name + "}"
	// In a Secret, what looks like a variable may be part of a password.
	if declared.Sensitive && name != strings.ToUpper(name) {
		subject = "a variable"
	}
	return fmt.Errorf("the manifest has %s where the live object has its value: "+
		"give its variables with --var or --vars-from, or annotate it %s: %s if the text is meant",
		subject, manifest.SubstituteAnnotation, manifest.SubstituteDisabled)
}

// textsOf returns all the string values of an object, sorted. It includes the decoded values of a Secret.
func textsOf(object *unstructured.Unstructured) []string {
	texts := appendTexts(nil, object.GetLabels())
	for key, value := range object.GetAnnotations() {
		if key != manifest.LastAppliedAnnotation {
			texts = append(texts, value)
		}
	}
	for field, value := range object.Object {
		if field != "metadata" && field != "status" {
			texts = appendTexts(texts, value)
		}
	}
	if object.GroupVersionKind().GroupKind() == manifest.Secret {
		for _, encoded := range appendTexts(nil, object.Object["data"]) {
			decoded, _ := base64.StdEncoding.DecodeString(encoded) // the parser and the server have both checked it
			texts = append(texts, string(decoded))
		}
	}
	slices.Sort(texts)
	return texts
}

func appendTexts(texts []string, value any) []string {
	switch value := value.(type) {
	case string:
		return append(texts, value)
	case []any:
		for _, item := range value {
			texts = appendTexts(texts, item)
		}
	case map[string]any:
		for _, child := range value {
			texts = appendTexts(texts, child)
		}
	case map[string]string:
		for _, text := range value {
			texts = append(texts, text)
		}
	}
	return texts
}
