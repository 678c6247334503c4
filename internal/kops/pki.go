// Package kops does what kOps' channels does besides applying manifests, so that
// channeld can take its place and give it back.
package kops

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"channeld.io/channeld/pkg/manifest"
)

const (
	keyBits    = 2048
	caLifetime = 3650 * 24 * time.Hour

	// pkiFile stands for the file in the position and the marks of these objects.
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

// PKI returns the Secret and the Issuer of an addon with needsPKI. They are
// create-only and kept, and so never rotated or pruned. The Secret is blank:
// see NewCA.
func PKI(addon string) ([]*manifest.Object, error) {
	return pki(addon, nil, nil)
}

// IsBlankCA reports whether an object is the Secret that PKI returns.
func IsBlankCA(object *manifest.Object) bool {
	return object.Position.File == pkiFile && object.GroupKind() == manifest.Secret
}

// NewCA returns the addon's Secret with a new self-signed certificate authority.
func NewCA(addon string) (*manifest.Object, error) {
	key, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return nil, err
	}
	// Backdated, so that a node whose clock is behind accepts it.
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
	return objects[0], nil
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
