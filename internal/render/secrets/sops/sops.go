// Package sops decrypts files with the sops program, through pipes.
package sops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"channeld.io/channeld/pkg/manifest"
)

const (
	deadline = 30 * time.Second
	atOnce   = 4
)

var turns = make(chan struct{}, atOnce)

// These are the exit codes of sops for which channeld has advice.
const (
	exitBadMAC      = 24
	exitBadValue    = 25
	exitMACMismatch = 51
	exitNoMAC       = 52
	exitNoKey       = 128
)

// Decrypt returns a file's plain text. Its errors never repeat the output of sops, because
// that output may quote a line of a key file.
func Decrypt(ctx context.Context, format manifest.SOPSFormat, ciphertext []byte) ([]byte, error) {
	turns <- struct{}{}
	defer func() { <-turns }()
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	// With no configuration, the result does not depend on the working directory.
	command := exec.CommandContext(ctx, "sops", "--config", os.DevNull, "--decrypt",
		"--input-type", string(format), "--output-type", string(format), "/dev/stdin")
	command.Stdin = bytes.NewReader(ciphertext)
	command.Env = append(os.Environ(), "SOPS_HC_VAULT_ALLOWLIST="+vaultAllowlist())
	command.WaitDelay = time.Second
	plain, err := command.Output()
	switch {
	case err == nil:
		return plain, nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("it is encrypted with SOPS, and the sops program is not in PATH: install sops 3.13 or later")
	case ctx.Err() != nil:
		return nil, fmt.Errorf("sops has not decrypted it within %s: can it reach %s?", deadline, recipients(ciphertext))
	case command.ProcessState == nil:
		return nil, fmt.Errorf("running sops: %w", err)
	}
	return nil, explain(command.ProcessState.ExitCode(), ciphertext)
}

// vaultAllowlist limits where sops may send the Vault token. Otherwise an encrypted file could choose the address.
func vaultAllowlist() string {
	return cmp.Or(os.Getenv("SOPS_HC_VAULT_ALLOWLIST"), os.Getenv("VAULT_ADDR"), "none")
}

func explain(exitCode int, ciphertext []byte) error {
	switch exitCode {
	case exitNoKey:
		return fmt.Errorf("sops has no key for it: it is encrypted for %s; "+
			"give channeld one of those, as with SOPS_AGE_KEY_FILE", recipients(ciphertext))
	case exitBadMAC, exitBadValue, exitMACMismatch, exitNoMAC:
		return errors.New("it has been edited, or joined with another file, since it was encrypted: " +
			"check what sops decrypt --ignore-mac makes of each of its documents, and encrypt that again")
	}
	return fmt.Errorf("sops cannot read it (exit code %d): run sops decrypt on it to see why", exitCode)
}

var recipient = regexp.MustCompile(
	`(?:\b|__map_)(?:recipient|arn|resource_id|vault_url|vault_address|fp)"?\s*[:=]\s*"?([^\s",]+)`)

func recipients(ciphertext []byte) string {
	names := sets.New[string]()
	for _, match := range recipient.FindAllSubmatch(ciphertext, -1) {
		if !manifest.IsCiphertext(string(match[1]) + ",") {
			names.Insert(string(match[1]))
		}
	}
	return cmp.Or(strings.Join(sets.List(names), ", "), "its keys")
}
