package applier

import (
	"encoding/base64"
	"testing"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func webhookWith(t *testing.T, bundle string) map[string]any {
	t.Helper()
	return decodeObject(t, "webhooks: [{name: a, clientConfig: {caBundle: '"+bundle+"'}}]").Object
}

func TestOnlyAChangedCABundleReplacesAnInjectedOne(t *testing.T) {
	const plain = "-----BEGIN CERTIFICATE----- a"
	certificate := base64.StdEncoding.EncodeToString([]byte(plain))
	recorded := func(bundle string) string { return caBundlesIn(webhookWith(t, bundle)).String() }
	field := fieldpath.MakePathOrDie("webhooks", fieldpath.KeyByFields("name", "a"), "clientConfig", "caBundle")
	for name, test := range map[string]struct {
		annotation, next string
		want             bool
	}{
		"the same certificate":               {recorded(certificate), certificate, false},
		"a certificate after a placeholder":  {recorded("Cg=="), certificate, true},
		"any other value that has changed":   {recorded("YQ=="), "Yg==", true},
		"a value that is emptied":            {recorded(certificate), "", false},
		"a value that becomes a line break":  {recorded(certificate), "Cg==", false},
		"a certificate with no record":       {"", certificate, true},
		"a plain certificate with no record": {"", plain, true},
		"a placeholder with no record":       {"", "dG9kbw==", false},
	} {
		object := webhookWith(t, test.next)
		if got := caBundlesIn(object).changedSince(test.annotation).include(object, field); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTheStoredDigestsOfCABundlesNeverChange(t *testing.T) {
	if got := caBundlesIn(webhookWith(t, "Cg==")).String(); got != "e6cd7ea8:ba6e7905fe7b" {
		t.Errorf("got %s", got)
	}
}
