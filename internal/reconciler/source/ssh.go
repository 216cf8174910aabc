package source

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/axsync/axsync/internal/display"
)

// sshRemote dials for itself, because nothing can interrupt go-git's SSH handshake.
type sshRemote struct {
	endpoint                transport.Endpoint
	keyFile, knownHostsFile string
}

func (r sshRemote) connect(ctx context.Context, silence stallTimer) (session, error) {
	address := r.address()
	var files []string
	if r.knownHostsFile != "" {
		files = append(files, r.knownHostsFile)
	}
	known, err := gitssh.NewKnownHostsDb(files...)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", cmp.Or(r.knownHostsFile, "known_hosts"), err)
	}
	keys, err := r.keys(ctx)
	if err != nil {
		return nil, err
	}
	connection, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	secured, channels, requests, err := ssh.NewClientConn(connection, address, &ssh.ClientConfig{
		User:              cmp.Or(r.endpoint.User, gitssh.DefaultSSHConfig.Get(r.endpoint.Host, "User"), "git"),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyCallback:   known.HostKeyCallback(),
		HostKeyAlgorithms: known.HostKeyAlgorithms(address),
	})
	switch {
	case knownhosts.IsHostKeyChanged(err):
		return nil, fmt.Errorf("the host key of %s does not match the one in known_hosts", address)
	case knownhosts.IsHostUnknown(err):
		return nil, fmt.Errorf("%s is not in known_hosts; check its host key and add it", address)
	case err != nil:
		return nil, err
	}
	return startUploadPack(ssh.NewClient(secured, channels, requests), r.endpoint.Path, silence)
}

// dial opens a connection that closes when the context ends.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	connection, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = connection.Close() })
	}
	return connection, err
}

func (r sshRemote) address() string {
	host := strings.Trim(r.endpoint.Host, "[]")
	port := strconv.Itoa(r.endpoint.Port)
	if r.endpoint.Port == 0 || r.endpoint.Port == gitssh.DefaultPort {
		port = cmp.Or(gitssh.DefaultSSHConfig.Get(host, "Port"), "22")
	}
	return net.JoinHostPort(cmp.Or(gitssh.DefaultSSHConfig.Get(host, "Hostname"), host), port)
}

func (r sshRemote) keys(ctx context.Context) ([]ssh.Signer, error) {
	if r.keyFile != "" {
		key, err := readKey(r.keyFile)
		return []ssh.Signer{key}, err
	}
	var keys []ssh.Signer
	if connection, err := dial(ctx, "unix", os.Getenv("SSH_AUTH_SOCK")); err == nil {
		keys, _ = agent.NewClient(connection).Signers() // the files may still do
	}
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
			if key, err := readKey(filepath.Join(home, ".ssh", name)); err == nil {
				keys = append(keys, key)
			}
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("no SSH key: the agent has none, and ~/.ssh has none without a passphrase")
	}
	return keys, nil
}

func readKey(path string) (ssh.Signer, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the SSH key: %w", err)
	}
	key, err := ssh.ParsePrivateKey(content)
	if err != nil {
		return nil, fmt.Errorf("reading the SSH key %s: %w", path, err)
	}
	return key, nil
}

type sshSession struct {
	client         *ssh.Client
	input          io.WriteCloser
	output, stderr io.Reader
	fetched        bool
}

func startUploadPack(client *ssh.Client, path string, silence stallTimer) (session, error) {
	command, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	input, inputErr := command.StdinPipe()
	output, outputErr := command.StdoutPipe()
	stderr, stderrErr := command.StderrPipe()
	if err := errors.Join(inputErr, outputErr, stderrErr); err != nil {
		return nil, err
	}
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	err = command.Start("git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
	return &sshSession{client: client, input: input, output: bufio.NewReader(silence.watch(output)), stderr: stderr}, err
}

func (s *sshSession) AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error) {
	offer := packp.NewAdvRefs()
	err := offer.Decode(s.output)
	if errors.Is(err, packp.ErrEmptyInput) {
		reason, _ := io.ReadAll(io.LimitReader(s.stderr, 1024)) // whatever arrived is the best reason there is
		return nil, fmt.Errorf("the server refused: %q", bytes.TrimSpace(reason))
	}
	return offer, err
}

func (s *sshSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	s.fetched = true
	var message bytes.Buffer
	err := errors.Join(
		request.UploadRequest.Encode(&message),
		request.UploadHaves.Encode(&message, false),
		pktline.NewEncoder(&message).EncodeString("done\n"),
	)
	if err != nil {
		return nil, err
	}
	if _, err := message.WriteTo(s.input); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(io.NopCloser(s.output))
}

func (*sshSession) mask(err error) error { return display.MaskError(err) }

func (s *sshSession) Close() error {
	if !s.fetched {
		_, _ = s.input.Write(pktline.FlushPkt) // a courtesy: the server would log a hang-up
	}
	return s.client.Close()
}
