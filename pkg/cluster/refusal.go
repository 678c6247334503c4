package cluster

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/manifest"
)

// explained is an error with channeld's own text. The cause is there only for errors.Is and errors.As.
type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }

var (
	unknownField = regexp.MustCompile(`(\.[\w.\[\]=",/-]+): field not declared in schema`)
	typedPrefix  = regexp.MustCompile(`^failed to create typed patch object \(.*?\): `)
	// valueDump matches a whole Go struct that the server has printed as the invalid value.
	valueDump = regexp.MustCompile(`(?s)Invalid value: [\w.&\[\]]*\{.*?\}: ([a-z])`)
	// harmless matches the server's messages that are known to quote no value.
	harmless = regexp.MustCompile(`^[\w.-]+ "[^"]*" is forbidden: (` + notPermitted + `|` + terminating + `)$` +
		`|^namespaces "[^"]*" not found$`)
)

const (
	notPermitted = `User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*" ` +
		`(in the namespace "[^"]*"|at the cluster scope)`
	terminating = `unable to create new content in namespace \S+ because it is being terminated`
)

// Explain shortens the server's refusal of a write to an object. If the object is a Secret, or its annotations say
// that it holds sensitive values, the text quotes no value. Other errors are returned unchanged.
func Explain(id manifest.ID, annotations map[string]string, err error) error {
	var refusal *apierrors.StatusError
	if _, done := errors.AsType[*explained](err); done || !errors.As(err, &refusal) {
		return err
	}
	text := refusal.ErrStatus.Message
	if unknown := unknownField.FindAllStringSubmatch(text, -1); unknown != nil && typedPrefix.MatchString(text) {
		names := sets.New[string]()
		for _, match := range unknown {
			names.Insert(strings.TrimPrefix(match[1], "."))
		}
		text = "unknown field " + strings.Join(sets.List(names), ", ")
	} else if IsSensitive(id, annotations) && !harmless.MatchString(text) {
		text = withoutValues(refusal)
	} else {
		if len(Causes(refusal)) > 0 {
			text, _, _ = strings.Cut(text, "\n") // what follows is a diff of Go structs
		}
		text = valueDump.ReplaceAllString(typedPrefix.ReplaceAllString(text, ""), "$1")
	}
	return &explained{text, err}
}

// IsInvalid reports whether the server has refused an object because of its content, so that a retry cannot help.
func IsInvalid(err error) bool {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	return isRefusal && (apierrors.IsInvalid(refusal) || typedPrefix.MatchString(refusal.ErrStatus.Message))
}

// IsSensitive reports whether what the server says of an object may quote a sensitive value.
func IsSensitive(id manifest.ID, annotations map[string]string) bool {
	return id.GroupKind() == manifest.Secret || annotations[manifest.SensitiveAnnotation] != ""
}

// withoutValues describes a refusal only by the fields and the kinds of fault. The messages of the server, of its
// policies and of its webhooks may all quote values.
func withoutValues(refusal *apierrors.StatusError) string {
	var faults []string
	for _, cause := range Causes(refusal) {
		fault := strings.ToLower(strings.TrimPrefix(string(cause.Type), "FieldValue"))
		fault = strings.Replace(fault, "notsupported", "not supported", 1)
		if strings.Contains(cause.Message, "field is immutable") {
			fault = "immutable"
		}
		faults = append(faults, fmt.Sprintf("%s is %s", cause.Field, fault))
	}
	if len(faults) > 0 {
		return "the server finds it invalid: " + strings.Join(faults, ", ")
	}
	if match := mistypedField.FindStringSubmatch(refusal.ErrStatus.Message); match != nil {
		return "the server finds it invalid: " + match[1] + " has a value of the wrong type"
	}
	return fmt.Sprintf("the server refused it with status %d, in words that may quote a value: "+
		"see them with kubectl and --dry-run=server", refusal.ErrStatus.Code)
}

// mistypedField finds the field in a refusal of server-side apply, before the value that it quotes.
var mistypedField = regexp.MustCompile(`^failed to create typed patch object \([^()]*\): \.([A-Za-z.]+): expected `)

// Causes returns the faults that the server's own validation has found in an object. It returns nil if a policy or
// a webhook has refused the object.
func Causes(err error) []metav1.StatusCause {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || !apierrors.IsInvalid(refusal) || refusal.ErrStatus.Details == nil {
		return nil
	}
	message := refusal.ErrStatus.Message
	if strings.Contains(message, "denied request") || strings.HasPrefix(message, "admission webhook") {
		return nil
	}
	return refusal.ErrStatus.Details.Causes
}
