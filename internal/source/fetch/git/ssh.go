package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"channeld.io/channeld/internal/source/fetch"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"channeld.io/channeld/pkg/manifest"
)

// sshSession runs git-upload-pack on a server. go-git's own client is not used, because it cannot be interrupted
// while it waits for the server's greeting.
type sshSession struct {
	net.Conn
	input  io.Writer
	output io.Reader
}

func (f *Fetcher) overSSH(ctx context.Context, repository *url.URL) (uploadPack, error) {
	server := net.JoinHostPort(repository.Hostname(), cmp.Or(repository.Port(), "22"))
	config, done, err := sshConfig(ctx, server, f.transport.Options)
	if err != nil {
		return nil, err
	}
	defer done()
	config.User = cmp.Or(repository.User.Username(), "git")

	connection, err := (&net.Dialer{Timeout: fetch.AnswerTimeout}).DialContext(ctx, "tcp", server)
	if err != nil {
		return nil, err
	}
	// Closing the connection makes any pending read fail.
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	s := &sshSession{Conn: connection}
	if err := s.start(server, config, repository.Path); err != nil {
		_ = connection.Close() // it has failed already
		return nil, explainSSH(err, server)
	}
	return s, nil
}

func (s *sshSession) start(server string, config *ssh.ClientConfig, path string) error {
	if err := s.SetDeadline(time.Now().Add(fetch.AnswerTimeout)); err != nil {
		return err
	}
	connection, channels, requests, err := ssh.NewClientConn(s.Conn, server, config)
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(connection, channels, requests).NewSession()
	if err != nil {
		return err
	}
	s.input, _ = session.StdinPipe() // these fail only after Start
	s.output, _ = session.StdoutPipe()
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	// The server passes this command to a shell, so the path is quoted.
	return session.Start(service + " '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
}

func (s *sshSession) refs(context.Context) (*packp.AdvRefs, error) {
	refs, err := readRefs(s.output)
	if err != nil {
		return nil, err
	}
	return refs, s.SetDeadline(time.Time{})
}

func (s *sshSession) pack(_ context.Context, ask *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	body, err := encodePackRequest(ask)
	if err == nil {
		_, err = s.input.Write(body)
	}
	if err != nil {
		return nil, err
	}
	return readPackResponse(ask, io.NopCloser(s.output))
}

// Close first tells the server that no more requests will come. Otherwise the server would log an error.
func (s *sshSession) Close() error {
	_, _ = io.WriteString(s.input, "0000") // it may have finished
	return s.Conn.Close()
}

// sshConfig reads the key and the known hosts for each fetch, so that a rotated Secret takes effect.
// Call done after the handshake.
func sshConfig(
	ctx context.Context, server string, options fetch.Options,
) (config *ssh.ClientConfig, done func(), err error) {
	hosts, err := knownhosts.NewDB(knownHostsFiles(options)...)
	if err != nil {
		return nil, nil, fmt.Errorf("--known-hosts-file: %w", err)
	}
	config = &ssh.ClientConfig{
		HostKeyCallback: hosts.HostKeyCallback(),
		// Without this list, the server may present a key of another type than the known key.
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(server),
	}
	if options.SSHKeyFile != "" {
		key, err := readKey(options.SSHKeyFile)
		config.Auth = []ssh.AuthMethod{ssh.PublicKeys(key)}
		return config, func() {}, err
	}
	socket, err := (&net.Dialer{}).DialContext(ctx, "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil, nil, errors.New("there is no SSH key: pass --ssh-key-file, or run an ssh-agent")
	}
	closeSocket := func() { _ = socket.Close() } // nothing is lost with it
	context.AfterFunc(ctx, closeSocket)
	config.Auth = []ssh.AuthMethod{ssh.PublicKeysCallback(agent.NewClient(socket).Signers)}
	return config, closeSocket, nil
}

func knownHostsFiles(options fetch.Options) []string {
	if options.KnownHostsFile != "" {
		return []string{options.KnownHostsFile}
	}
	home, _ := os.UserHomeDir() // without a home directory, the file is simply not found
	files := []string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"}
	return slices.DeleteFunc(files, func(file string) bool {
		_, err := os.Stat(file)
		return err != nil
	})
}

func readKey(file string) (ssh.Signer, error) {
	text, err := manifest.ReadText(file)
	if err != nil {
		return nil, fmt.Errorf("--ssh-key-file: %w", err)
	}
	key, err := ssh.ParsePrivateKey([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("--ssh-key-file: %s is no private key, "+
			"or needs a passphrase, which only an ssh-agent can ask for", file)
	}
	return key, nil
}

func explainSSH(err error, server string) error {
	switch {
	case knownhosts.IsHostUnknown(err):
		return fmt.Errorf("the SSH host %s is not known: "+
			"add what ssh-keyscan prints to --known-hosts-file, once you have checked its fingerprint", server)
	case knownhosts.IsHostKeyChanged(err):
		return fmt.Errorf("the SSH host %s has another key than the known hosts say: "+
			"find out why before you change them", server)
	case strings.Contains(err.Error(), "unable to authenticate"):
		return errors.New("the server has refused the SSH key: give its public half the right to read the repository")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the server has not answered within %s", fetch.AnswerTimeout)
	}
	return err
}
