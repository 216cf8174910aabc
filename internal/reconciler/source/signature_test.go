package source

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func runTool(t *testing.T, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testbed.Skip(t, program+" is not installed")
	}
	output, err := exec.Command(program, args...).Output()
	testbed.Check(t, err)
	return string(output)
}

// signingKey is a public key, and the options with which git signs by it.
type signingKey struct {
	public  string
	options []string
}

func newSSHKey(t *testing.T, algorithm, name string) signingKey {
	path := filepath.Join(t.TempDir(), "key")
	runTool(t, "ssh-keygen", "-q", "-t", algorithm, "-N", "", "-C", name, "-f", path)
	public, err := os.ReadFile(path + ".pub")
	testbed.Check(t, err)
	return signingKey{string(public), []string{"-c", "gpg.format=ssh", "-c", "user.signingKey=" + path}}
}

// newGPGKey makes a key that lasts for a day. With options, gpg can be set to another time.
func newGPGKey(t *testing.T, algorithm, name string, options ...string) signingKey {
	home := testbed.ShortDir(t)
	options = append([]string{"--homedir", home, "--batch"}, options...)
	runTool(t, "gpg", append(options, "--passphrase", "", "--quick-generate-key", name, algorithm, "sign", "1d")...)
	t.Cleanup(func() { runTool(t, "gpgconf", "--homedir", home, "--kill", "gpg-agent") })
	program := filepath.Join(home, "gpg")
	testbed.Check(t, os.WriteFile(program, []byte("#!/bin/sh\nexec gpg "+strings.Join(options, " ")+" \"$@\"\n"), 0o700))
	return signingKey{runTool(t, "gpg", append(options, "--armor", "--export")...), []string{"-c", "gpg.program=" + program, "-c", "user.signingKey=" + name}}
}

func (k signingKey) commit(repo *testbed.Repo) string {
	repo.Git(append(k.options, "commit", "--allow-empty", "-S", "-m", "Signed\n\ngpgsig in a body, and é")...)
	return strings.TrimSpace(repo.Git("rev-parse", "HEAD"))
}

func refused(t *testing.T, repo *testbed.Repo, commit string, want error, keys ...string) {
	t.Helper()
	if signer, err := openRepo(t, repo.Dir).VerifySignature(commit, keys); signer != "" || !errors.Is(err, want) {
		t.Errorf("got %q and %v, want %v", signer, err, want)
	}
}

func TestSignatures(t *testing.T) {
	strangers := []string{newSSHKey(t, "ed25519", "stranger").public, newGPGKey(t, "ed25519", "stranger").public}
	for name, key := range map[string]signingKey{
		"ssh-ed25519": newSSHKey(t, "ed25519", "release"), "ssh-ecdsa": newSSHKey(t, "ecdsa", "release"), "ssh-rsa": newSSHKey(t, "rsa", "release"),
		"gpg-ed25519": newGPGKey(t, "ed25519", "release"), "gpg-rsa": newGPGKey(t, "rsa2048", "release"),
	} {
		t.Run(name, func(t *testing.T) {
			repo := oneFileRepo(t)
			refused(t, repo, "HEAD", ErrUnsigned, key.public)
			commit := key.commit(repo)
			signer, err := openRepo(t, repo.Dir).VerifySignature(commit, append([]string{key.public}, strangers...))
			testbed.Check(t, err)
			testbed.Equal(t, strings.HasSuffix(signer, " release"), true)
			refused(t, repo, commit, ErrUnknownSigner, strangers...)
			refused(t, repo, commit, ErrUnknownSigner)

			for _, edit := range [][2]string{{"Signed", "Forged"}, {"\nauthor ", "\nparent " + commit + "\nauthor "}, {"SIGNATURE-----\n ", "SIGNATURE-----\n AAAA"}} {
				forged := filepath.Join(t.TempDir(), "commit")
				text := strings.TrimSpace(repo.Git("cat-file", "commit", commit)) + "\n"
				testbed.Check(t, os.WriteFile(forged, []byte(strings.Replace(text, edit[0], edit[1], 1)), 0o600))
				refused(t, repo, strings.TrimSpace(repo.Git("hash-object", "-t", "commit", "-w", forged)), ErrBadSignature, key.public)
			}
		})
	}
}

func TestAnExpiredKeyIsRefused(t *testing.T) {
	repo, key := oneFileRepo(t), newGPGKey(t, "ed25519", "old", "--faked-system-time", "20200101T000000!")
	refused(t, repo, key.commit(repo), ErrBadSignature, key.public)
}

func TestBadKeyTextIsNotRepeated(t *testing.T) {
	repository := openRepo(t, oneFileRepo(t).Dir)
	for _, text := range []string{"", "ssh-ed25519 hunter2", "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nhunter2"} {
		_, err := repository.VerifySignature("HEAD", []string{text})
		failsWith(t, err, "key 1 is neither an armored GPG public key nor an SSH public key")
		testbed.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}
