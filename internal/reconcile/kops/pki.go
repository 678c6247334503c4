// Package kops does the work that kOps' channels tool does besides applying manifests. With it, a cluster can move
// from that tool to channeld and back.
package kops

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/channel"
	"channeld.io/channeld/pkg/manifest"
)

const (
	keyBits    = 2048
	caLifetime = 3650 * 24 * time.Hour

	// pkiFile is the file name in the position and the marks of the generated objects.
	pkiFile = "(needsPKI)"
)

const pkiManifest = `
apiVersion: v1
kind: Secret
metadata:
  name: %[2]s
  namespace: %[3]s
  annotations: &once {channeld.io/apply: create-only, channeld.io/prune: keep}
type: kubernetes.io/tls
stringData: {tls.crt: %[4]s, tls.key: %[5]s}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: %[1]s
  namespace: %[3]s
  annotations: *once
spec:
  ca: {secretName: %[2]s}
`

// Authorities returns the Secret and the Issuer for each addon that has needsPKI. Both are create-only and marked
// to keep, so channeld never rotates or prunes them. The Secret has no certificate yet; see FillCA.
func Authorities(c *channel.Channel) ([]channel.Declaration, error) {
	var declarations []channel.Declaration
	for _, addon := range c.Addons {
		if addon.KOps == nil || !addon.KOps.NeedsPKI || addon.Err != nil || addon.Skipped != "" {
			continue
		}
		objects, err := pki(addon.Name, nil, nil)
		if err != nil {
			return nil, fmt.Errorf("addon %s: needsPKI: %w", addon.Name, err)
		}
		for _, object := range objects {
			declarations = append(declarations, channel.Declaration{Object: object, Addon: addon})
		}
	}
	return declarations, nil
}

// IsBlankCA reports whether an object is the Secret that Authorities returns.
func IsBlankCA(object *manifest.Object) bool {
	return object.Position.File == pkiFile && object.GroupKind() == manifest.Secret
}

// FillCA returns a copy of a blank Secret that holds a new self-signed certificate authority.
func FillCA(blank *manifest.Object) (*manifest.Object, error) {
	addon := strings.TrimSuffix(blank.Name, "-ca")
	key, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, err
	}
	// The certificate is backdated, so that a node whose clock is behind accepts it.
	start := time.Now().Add(-time.Hour)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: addon},
		NotBefore: start, NotAfter: start.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign, IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	objects, err := pki(addon,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	if err != nil {
		return nil, err
	}
	filled := objects[0]
	filled.Labels, filled.Annotations = blank.Labels, blank.Annotations
	return filled, nil
}

func pki(addon string, certificate, key []byte) ([]*manifest.Object, error) {
	var quoted []any
	for _, text := range []string{addon, addon + "-ca", metav1.NamespaceSystem, string(certificate), string(key)} {
		encoded, err := json.Marshal(text)
		if err != nil {
			return nil, err
		}
		quoted = append(quoted, encoded)
	}
	objects, err := manifest.Parse(pkiFile, fmt.Appendf(nil, pkiManifest, quoted...))
	for _, object := range objects {
		object.Position.Line = 0
	}
	return objects, err
}
