package webhook

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyACallWithTheSecretCountsAndCallsCoalesce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte("It's a Secret to Everybody\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	hook, err := New(file)
	if err != nil {
		t.Fatal(err)
	}
	// The test vector of GitHub's documentation.
	const body, signature = "Hello, World!", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	for _, test := range []struct {
		method, header, value, body string
		want                        int
	}{
		{"POST", "X-Hub-Signature-256", signature, body, 202},
		{"POST", "X-Gitlab-Token", "It's a Secret to Everybody", body, 202},
		{"POST", "Authorization", "Bearer It's a Secret to Everybody", "", 202},
		{"POST", "X-Hub-Signature-256", signature, body + "?", 401},
		{"POST", "X-Gitlab-Token", "", body, 401},
		{"POST", "Authorization", "Basic It's a Secret to Everybody", "", 401},
		{"GET", "X-Gitlab-Token", "It's a Secret to Everybody", "", 405},
		{"POST", "X-Gitlab-Token", "It's a Secret to Everybody", strings.Repeat(" ", maxBody+1), 413},
	} {
		for range 2 {
			request := httptest.NewRequestWithContext(t.Context(), test.method, "/hook", strings.NewReader(test.body))
			reply := httptest.NewRecorder()
			request.Header.Set(test.header, test.value)
			hook.Handler().ServeHTTP(reply, request)
			if reply.Code != test.want {
				t.Errorf("%s with %s: %s gives %d, want %d", test.method, test.header, test.value, reply.Code, test.want)
			}
		}
		if pushed := len(hook.Pushes()) == 1; pushed != (test.want == 202) {
			t.Errorf("%s: %s: pushed is %t", test.header, test.value, pushed)
		} else if pushed {
			<-hook.Pushes()
		}
	}
}

func TestAnEmptySecretIsRefused(t *testing.T) {
	if _, err := New(os.DevNull); err == nil {
		t.Error("anybody could call the hook")
	}
}
