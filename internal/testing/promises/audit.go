package promises

import (
	"strings"

	"channeld.io/channeld/internal/testing/testcluster"
)

// FromAudit converts an entry of the audit log. isChanneld reports whether the channeld under test logs in as a user.
func FromAudit(logged testcluster.Write, isChanneld func(user string) bool) Write {
	ref := logged.Object
	w := Write{
		At:     logged.At,
		Author: ByHand,
		Verb:   logged.Verb,
		Object: Object{ref.Group, ref.Resource, ref.Namespace, ref.Name},
		Status: ref.Subresource == "status",
		DryRun: strings.Contains(logged.URI, "dryRun="),
		Code:   logged.Answer.Code,
		Body:   string(logged.Body),
	}
	switch user := logged.User.Name; {
	case isChanneld(user):
		w.Author = Channeld
	case user == testcluster.APIServerUser || user == testcluster.ControllersUser:
		w.Author = ControlPlane
	}
	if ref.Resource == "namespaces" {
		w.Object.Namespace = "" // The audit log puts a Namespace into itself.
	}
	// The record is channeld-CHANNEL, and channeld does not apply it as it does a declared ConfigMap of such a name.
	isApply := strings.Contains(logged.URI, "force=")
	w.Record = ref.Resource == "configmaps" && strings.HasPrefix(ref.Name, "channeld-") && !isApply
	return w
}
