package fetch

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
)

func TestOnlyAServerThatCannotBeReachedIsAnOutage(t *testing.T) {
	for name, test := range map[string]struct {
		err  error
		want bool
	}{
		"no error":             {nil, false},
		"no reply":             {errors.New("http: server closed idle connection"), true},
		"a reset":              {fmt.Errorf("ssh: %w", &net.OpError{Op: "read", Err: syscall.ECONNRESET}), true},
		"half a reply":         {fmt.Errorf("reading the pack: %w", io.ErrUnexpectedEOF), true},
		"a refusal":            {Refusal(http.StatusUnauthorized), false},
		"an untrusted server":  {&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}, false},
		"a branch that's gone": {errors.New("there is no branch main"), false},
	} {
		if got := IsOutage(test.err); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
