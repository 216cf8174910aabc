package source

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/axsync/axsync/internal/testbed"
)

type httpServer struct {
	*httptest.Server
	backend http.Handler
	fetches atomic.Int64
	login   atomic.Value // user:password of the last request
}

func newHTTPServer(t testing.TB, repo *testbed.Repo) *httpServer {
	program, err := exec.LookPath("git")
	testbed.Check(t, err)
	server := &httpServer{backend: &cgi.Handler{
		Path: program, Args: []string{"http-backend"},
		Env: append(testbed.GitEnv(), "GIT_PROJECT_ROOT="+repo.Dir, "GIT_HTTP_EXPORT_ALL=1"),
	}}
	server.Server = httptest.NewUnstartedServer(server)
	t.Cleanup(server.Close)
	return server
}

func serveHTTP(t testing.TB, repo *testbed.Repo) *httpServer {
	server := newHTTPServer(t, repo)
	server.Start()
	return server
}

func (s *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	s.login.Store(user + ":" + password)
	if password == "wrong-secret" {
		http.Error(w, "bad password "+password, http.StatusUnauthorized)
		return
	}
	if r.Method == http.MethodPost {
		s.fetches.Add(1)
	}
	s.backend.ServeHTTP(w, r)
}

func token(context.Context) (string, error) { return "token-secret", nil }

// route sends every request to the server, whatever host its URL names.
func route(t *testing.T, server *httptest.Server) {
	transport := server.Client().Transport.(*http.Transport).Clone()
	transport.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}
	original := http.DefaultTransport
	http.DefaultTransport = transport
	t.Cleanup(func() { http.DefaultTransport = original })
}

func TestHTTPCredentials(t *testing.T) {
	repo := oneFileRepo(t)
	t.Run("a token goes over TLS", func(t *testing.T) {
		server := newHTTPServer(t, repo)
		server.StartTLS()
		failsWith(t, pollError(t, follow(t, GitOptions{URL: server.URL})), "certificate")
		route(t, server.Server)
		next(t, follow(t, GitOptions{URL: "https://example.com", Token: token}))
		testbed.Equal(t, server.login.Load(), "x-access-token:token-secret")
	})
	t.Run("a token stays off plain HTTP", func(t *testing.T) {
		server := serveHTTP(t, repo)
		route(t, server.Server)
		next(t, follow(t, GitOptions{URL: "http://example.com", Token: token}))
		testbed.Equal(t, server.login.Load(), ":")
	})
	t.Run("a token does not follow a redirect elsewhere", func(t *testing.T) {
		server := serveHTTP(t, repo)
		front := httptest.NewServer(http.RedirectHandler(server.URL+"/info/refs?service=git-upload-pack", http.StatusFound))
		defer front.Close()
		git := follow(t, GitOptions{URL: front.URL, Token: token})
		next(t, git)
		testbed.Equal(t, server.login.Load(), ":")
		stays(t, git)
		testbed.Equal(t, server.login.Load(), ":")
	})
	t.Run("a URL's password reaches neither the cache nor an error", func(t *testing.T) {
		server, cache := serveHTTP(t, repo), t.TempDir()
		next(t, follow(t, GitOptions{URL: strings.Replace(server.URL, "//", "//me:url-secret@", 1), CacheDir: cache}))
		testbed.Equal(t, server.login.Load(), "me:url-secret")
		testbed.Equal(t, strings.Contains(fmt.Sprint(snapshot(t, os.DirFS(cache))), "url-secret"), false)
		err := pollError(t, follow(t, GitOptions{URL: strings.Replace(server.URL, "//", "//me:wrong-secret@", 1)}))
		failsWith(t, err, "authentication required")
		testbed.Equal(t, strings.Contains(err.Error(), "wrong-secret"), false)
	})
}

type sshServer struct {
	address, dir string
	hostKeys     []ssh.PublicKey // Ed25519, RSA, and one that the server does not have
	clientKey    []byte
}

func serveSSH(t *testing.T, repo *testbed.Repo) sshServer {
	newKey := func() ed25519.PrivateKey {
		return ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	}
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	testbed.Check(t, err)
	clientKey := newKey()
	var signers []ssh.Signer
	for _, key := range []any{newKey(), rsaKey, clientKey} {
		signer, err := ssh.NewSignerFromKey(key)
		testbed.Check(t, err)
		signers = append(signers, signer)
	}
	server := &sshserver.Server{
		HostSigners: []sshserver.Signer{signers[0], signers[1]},
		PublicKeyHandler: func(_ sshserver.Context, key sshserver.PublicKey) bool {
			return sshserver.KeysEqual(key, signers[2].PublicKey())
		},
		Handler: func(session sshserver.Session) {
			path, hangs := strings.CutSuffix(session.Command()[1], "/hangs")
			command := exec.Command("git", "upload-pack", path)
			if hangs {
				command = exec.Command("git", "upload-pack", "--advertise-refs", path)
				defer func() { <-session.Context().Done() }()
			}
			command.Env, command.Stdout, command.Stderr = testbed.GitEnv(), session, session.Stderr()
			input, _ := command.StdinPipe()
			go func() {
				_, _ = io.Copy(input, session)
				_ = input.Close()
			}()
			_ = command.Run() // the client reports what went wrong
		},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	block, err := ssh.MarshalPrivateKey(clientKey, "")
	testbed.Check(t, err)
	hostKeys := []ssh.PublicKey{signers[0].PublicKey(), signers[1].PublicKey(), signers[2].PublicKey()}
	return sshServer{listener.Addr().String(), repo.Dir, hostKeys, pem.EncodeToMemory(block)}
}

func (s sshServer) options(t *testing.T, hostKey int) GitOptions {
	dir := t.TempDir()
	options := GitOptions{URL: "ssh://git@" + s.address + s.dir, SSHKeyFile: filepath.Join(dir, "key"), KnownHostsFile: filepath.Join(dir, "hosts")}
	testbed.Check(t, os.WriteFile(options.SSHKeyFile, s.clientKey, 0o600))
	testbed.Check(t, os.WriteFile(options.KnownHostsFile, []byte(knownhosts.Line([]string{s.address}, s.hostKeys[hostKey])+"\n"), 0o600))
	return options
}

func TestSSH(t *testing.T) {
	server := serveSSH(t, oneFileRepo(t))
	t.Run("either of the server's keys is enough", func(t *testing.T) {
		next(t, follow(t, server.options(t, 0)))
		next(t, follow(t, server.options(t, 1)))
	})
	t.Run("a wrong host key fails", func(t *testing.T) {
		failsWith(t, pollError(t, follow(t, server.options(t, 2))), "does not match")
	})
	t.Run("an unknown host fails", func(t *testing.T) {
		options := server.options(t, 0)
		testbed.Check(t, os.Truncate(options.KnownHostsFile, 0))
		failsWith(t, pollError(t, follow(t, options)), "not in known_hosts")
	})
	t.Run("the server's refusal is passed on", func(t *testing.T) {
		options := server.options(t, 0)
		options.URL += "/missing"
		failsWith(t, pollError(t, follow(t, options)), "does not appear to be a git repository")
	})
	t.Run("the usual files are the default", func(t *testing.T) {
		options, home := server.options(t, 0), t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("SSH_AUTH_SOCK", "")
		t.Setenv("SSH_KNOWN_HOSTS", "")
		testbed.Check(t, os.Mkdir(home+"/.ssh", 0o700))
		testbed.Check(t, errors.Join(os.Rename(options.SSHKeyFile, home+"/.ssh/id_ed25519"), os.Rename(options.KnownHostsFile, home+"/.ssh/known_hosts")))
		next(t, follow(t, GitOptions{URL: options.URL}))
	})
	t.Run("a silent server does not outlast the context", func(t *testing.T) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testbed.Check(t, err)
		defer listener.Close()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			connection, err := listener.Accept()
			cancel()
			if err == nil {
				_, _ = io.Copy(io.Discard, connection)
				_ = connection.Close()
			}
		}()
		silent := server
		silent.address = listener.Addr().String()
		_, _, err = follow(t, silent.options(t, 0)).Poll(ctx)
		testbed.Equal(t, errors.Is(err, context.Canceled), true)
	})
}
