// Package giteatest runs a real Gitea, which speaks most of GitHub's API.
package giteatest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

// Admin is the first user.
const Admin = "acme"

const (
	nobody   = 65534
	settings = `[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %s
ROOT_URL = http://127.0.0.1:%[1]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = bcrypt
[queue]
; Not channel, which can mark an item as queued after it was taken. A pull request is then never mergeable.
TYPE = level
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
`
)

// Server is a Gitea on the loopback interface.
type Server struct {
	URL, API string
	// Token is Admin's.
	Token string

	t            testing.TB
	program, dir string
}

// Start runs a Gitea that stops with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	program, err := exec.LookPath("gitea")
	if err != nil {
		testbed.Skip(t, "gitea is not installed")
	}
	s := &Server{t: t, program: program, dir: testbed.ShortDir(t)}
	port := testbed.Port(t)
	s.URL = "http://127.0.0.1:" + port
	s.API = s.URL + "/api/v1"
	s.check(os.WriteFile(filepath.Join(s.dir, "app.ini"), fmt.Appendf(nil, settings, port), 0o600))
	if os.Geteuid() == 0 {
		s.check(os.Chown(s.dir, nobody, nobody))
		s.check(os.Chown(filepath.Join(s.dir, "app.ini"), nobody, nobody))
	}
	s.run("migrate")
	s.Token = s.AddUser(Admin, "--admin")

	web := s.command("web")
	s.check(web.Start())
	t.Cleanup(func() {
		_ = syscall.Kill(-web.Process.Pid, syscall.SIGKILL) // The group holds its Git processes too.
		_ = web.Wait()
	})
	testbed.Eventually(t, func() error { return s.Try(s.Token, http.MethodGet, "user", "", nil) })
	return s
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) command(args ...string) *exec.Cmd {
	command := exec.Command(s.program, append([]string{"--work-path", s.dir, "--config", filepath.Join(s.dir, "app.ini")}, args...)...)
	command.Dir, command.SysProcAttr = s.dir, &syscall.SysProcAttr{Setpgid: true}
	command.Env = []string{"HOME=" + s.dir, "USER=nobody", "PATH=" + os.Getenv("PATH")}
	// Gitea refuses to run as root.
	if os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return command
}

func (s *Server) run(args ...string) string {
	s.t.Helper()
	output, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("gitea %s: %v\n%s", args[0], err, output)
	}
	return string(output)
}

// AddUser makes a user, and returns a token.
func (s *Server) AddUser(name string, flags ...string) string {
	s.t.Helper()
	s.run(append([]string{"admin", "user", "create", "--username", name, "--email", name + "@example.com", "--random-password", "--must-change-password=false"}, flags...)...)
	return strings.TrimSpace(s.run("admin", "user", "generate-access-token", "--username", name, "--scopes", "all", "--raw"))
}

// Try sends JSON to the API, and decodes the answer into reply unless that is nil.
func (s *Server) Try(token, method, path, body string, reply any) error {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.API+"/"+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"token " + token}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(answer))
	}
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(answer, reply)
}

// Do is Try as Admin, and fails the test on an error.
func (s *Server) Do(method, path, body string, reply any) {
	s.t.Helper()
	s.check(s.Try(s.Token, method, path, body, reply))
}
