// Package webhook receives the notification that a git server sends after a push. It does not parse the payload: a
// call only makes the daemon poll its own source.
package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/klog/v2"

	"channeld.io/channeld/internal/base/parallel"
	"channeld.io/channeld/pkg/manifest"
)

// maxBody is the largest payload that GitHub sends.
const maxBody = 25 << 20

// Hook serves POST /hook.
type Hook struct {
	secretFile string
	pushes     chan struct{}
}

// New returns a Hook, and checks that the file holds a secret. The file is read again for each call, so that a
// rotated secret takes effect.
func New(secretFile string) (*Hook, error) {
	h := &Hook{secretFile: secretFile, pushes: make(chan struct{}, 1)}
	_, err := h.secret()
	return h, err
}

func (h *Hook) secret() (string, error) {
	secret, err := manifest.ReadText(h.secretFile)
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", h.secretFile)
	}
	return secret, err
}

// Pushes returns a channel that receives one value for all the calls since the channel was last read.
func (h *Hook) Pushes() <-chan struct{} { return h.pushes }

// Handler serves only POST /hook, so its port can be exposed to the git server.
func (h *Hook) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /hook", h.serve)
	return mux
}

func (h *Hook) serve(w http.ResponseWriter, request *http.Request) {
	secret, err := h.secret()
	if err != nil {
		klog.Background().Error(err, "Cannot read --hook-secret-file")
		http.Error(w, "the secret cannot be read", http.StatusServiceUnavailable)
		return
	}
	signature := hmac.New(sha256.New, []byte(secret))
	_, err = io.Copy(signature, http.MaxBytesReader(w, request.Body, maxBody))
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		message := fmt.Sprintf("the body is larger than the limit of %d MiB", maxBody>>20)
		http.Error(w, message, http.StatusRequestEntityTooLarge)
	case err != nil:
		http.Error(w, "the body has broken off", http.StatusBadRequest)
	case !isAuthentic(request.Header, secret, signature.Sum(nil)):
		const message = "send X-Hub-Signature-256, X-Gitlab-Token or Authorization: Bearer, with the hook's secret"
		http.Error(w, message, http.StatusUnauthorized)
	default:
		parallel.Signal(h.pushes)
		w.WriteHeader(http.StatusAccepted)
	}
}

func isAuthentic(header http.Header, secret string, signature []byte) bool {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	return equal(header.Get("X-Hub-Signature-256"), "sha256="+hex.EncodeToString(signature)) ||
		equal(header.Get("X-Gitlab-Token"), secret) ||
		strings.EqualFold(scheme, "Bearer") && equal(token, secret)
}

// equal compares in constant time, so that the timing reveals nothing about the secret.
func equal(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }
