package testremote

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"io"
	"os/exec"
	"os/user"
	"strings"
	"testing"

	gliderssh "github.com/gliderlabs/ssh"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"channeld.io/channeld/internal/testing/testcluster"
)

// SSHServer serves every repository of this machine.
type SSHServer struct {
	*Front
	// URL has the user and the address, and no path.
	URL                     string
	KeyFile, KnownHostsFile string
}

// NewSSHServer starts a server with two host keys. The known_hosts file has only the key that clients prefer less.
func NewSSHServer(t testing.TB) *SSHServer {
	t.Helper()
	_, known, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	preferred, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	hostKeys := []Key{newKey(t, known), newKey(t, preferred)}
	userKey := NewKey(t)

	s := &SSHServer{KeyFile: userKey.File}
	if interop {
		s.Front = openSSH(t, hostKeys, userKey)
	} else {
		s.Front = goSSH(t, hostKeys, userKey)
	}
	me, err := user.Current()
	must(t, err)
	s.URL = "ssh://" + me.Username + "@" + s.Host
	s.KnownHostsFile = hostKeys[0].KnownAs(t, s.Host)
	return s
}

// Key is a private key.
type Key struct {
	ssh.Signer
	File string
}

// NewKey generates a key that no server knows.
func NewKey(t testing.TB) Key {
	t.Helper()
	_, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	return newKey(t, private)
}

func newKey(t testing.TB, private crypto.Signer) Key {
	t.Helper()
	signer, err := ssh.NewSignerFromSigner(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	return Key{signer, writeFile(t, "key", pem.EncodeToMemory(block))}
}

// KnownAs returns a known_hosts file that has the key for a host.
func (k Key) KnownAs(t testing.TB, host string) string {
	t.Helper()
	return writeFile(t, "known_hosts", []byte(knownhosts.Line([]string{host}, k.PublicKey())+"\n"))
}

func goSSH(t testing.TB, hostKeys []Key, userKey Key) *Front {
	t.Helper()
	server := &gliderssh.Server{
		PublicKeyHandler: func(_ gliderssh.Context, key gliderssh.PublicKey) bool {
			return gliderssh.KeysEqual(key, userKey.PublicKey())
		},
		Handler: func(session gliderssh.Session) {
			command := exec.CommandContext(session.Context(), "sh", "-c", session.RawCommand())
			command.Stdout, command.Stderr = session, session.Stderr()
			input, _ := command.StdinPipe()
			go func() { _, _ = io.Copy(input, session) }()
			_ = command.Run()
		},
	}
	for _, key := range hostKeys {
		server.AddHostKey(key.Signer)
	}
	listener := listen(t)
	go func() { _ = server.Serve(listener) }()
	return newFront(t, listener.Addr().String())
}

func openSSH(t testing.TB, hostKeys []Key, userKey Key) *Front {
	t.Helper()
	port := freePort(t)
	config := []string{
		"ListenAddress 127.0.0.1:" + port, "PidFile none", "StrictModes no",
		"PasswordAuthentication no", "PerSourcePenalties no",
		"AuthorizedKeysFile " + writeFile(t, "authorized", ssh.MarshalAuthorizedKey(userKey.PublicKey())),
	}
	for _, key := range hostKeys {
		config = append(config, "HostKey "+key.File)
	}
	configFile := writeFile(t, "config", []byte(strings.Join(config, "\n")))
	return daemon(t, port, exec.CommandContext(t.Context(), program(t, testcluster.SSHD), "-D", "-e", "-f", configFile))
}
