package pruner

import (
	"slices"
	"strconv"
	"strings"

	"channeld.io/channeld/pkg/cluster"
	"channeld.io/channeld/pkg/manifest"
)

// unlocksData holds the Secrets of a chart that has generated values, for as long as one of the chart's volume
// claims stays. A database's password cannot be generated a second time.
func unlocksData(r *review, candidate Candidate) (*hold, error) {
	names := manifest.SplitList(candidate.Annotations[manifest.ClaimsAnnotation])
	if len(names) == 0 || candidate.GroupKind() != manifest.Secret {
		return nil, nil
	}
	listed := r.seen.list(listKey{kind: manifest.PersistentVolumeClaim, namespace: candidate.Namespace})
	own := slices.DeleteFunc(slices.Clone(listed.objects), func(claim *cluster.Object) bool {
		sameAddon := claim.Marks().Channel == candidate.Marks().Channel && claim.Marks().Addon == candidate.Addon()
		sameRelease := claim.Labels["app.kubernetes.io/instance"] == names[0]
		return !sameAddon && !sameRelease && !isNamed(claim.Name, names[1:])
	})
	claims, err := r.staying(own)
	return holdFor("may hold the password to the data in ", claims), firstError(listed.err, err)
}

// isNamed reports whether a claim has one of the names. A name that ends in a dash also matches if a StatefulSet's
// ordinal follows it.
func isNamed(claim string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		ordinal, found := strings.CutPrefix(claim, name)
		_, err := strconv.Atoi(ordinal)
		return found && (ordinal == "" || strings.HasSuffix(name, "-") && err == nil)
	})
}
