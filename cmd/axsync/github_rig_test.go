package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// gitFleet is a fleet in a Git repository, with a runtime of its own.
type gitFleet struct {
	*testbed.Repo
	t    *testing.T
	home string
	env  []string
}

func taskYAML(name, command string) string {
	return fmt.Sprintf("apiVersion: ax.io/v1alpha1\nkind: Task\nmetadata: {name: %s}\nspec:\n  gateway: {name: agents}\n  command: [sh, -c, %q]\n", name, command)
}

func gatewayYAML(hosts ...string) string {
	text := "apiVersion: ax.io/v1alpha1\nkind: Gateway\nmetadata: {name: agents}\nspec:\n  egress:\n    allowlist:\n      hosts:\n"
	for _, host := range hosts {
		text += fmt.Sprintf("        - host: %q\n", host)
	}
	return text
}

func newGitFleet(t *testing.T) *gitFleet {
	t.Helper()
	f := &gitFleet{Repo: testbed.NewRepo(t), t: t, home: testbed.ShortDir(t)}
	f.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AXSYNC_HOME=" + f.home}
	t.Cleanup(func() {
		f.axsync(0, nil, "local", "down")
		f.check(filetree.Remove(f.home))
	})
	f.Write("axsync.yaml", "fleet: acme\n")
	f.Write("gateway.yaml", gatewayYAML("a.example.com", "b.example.com", "c.example.com", "d.example.com"))
	f.Write("worker.yaml", taskYAML("worker", "echo v1; exec sleep 1000"))
	f.Commit("Start the fleet")
	return f
}

func (f *gitFleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// axsync runs a command that must exit with code, and returns all that it printed.
func (f *gitFleet) axsync(code int, env []string, args ...string) string {
	f.t.Helper()
	command := exec.Command(binary, args...)
	command.Dir, command.Env = f.Dir, slices.Concat(env, f.env)
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code {
		f.t.Fatalf("axsync %s: %v, want exit code %d\n%s", strings.Join(args, " "), err, code, output)
	}
	return string(output)
}

// loop starts `axsync run`, and returns a way to read its log and a way to stop it.
func (f *gitFleet) loop(args ...string) (log func() string, stop func()) {
	f.t.Helper()
	file, err := os.Create(filepath.Join(f.t.TempDir(), "log"))
	f.check(err)
	defer file.Close()
	command := exec.Command(binary, append([]string{"run", "--local"}, args...)...)
	command.Env, command.Stderr = f.env, file
	f.check(command.Start())
	log = func() string {
		content, _ := os.ReadFile(file.Name())
		return string(content)
	}
	stop = func() {
		if command.ProcessState == nil {
			_ = command.Process.Signal(os.Interrupt)
			if err := command.Wait(); err != nil || f.t.Failed() {
				f.t.Errorf("the loop: %v\n%s", err, log())
			}
		}
	}
	f.t.Cleanup(stop)
	return log, stop
}

// branch commits edits on a branch, which starts at main if it is new. An empty file is removed.
func (f *gitFleet) branch(name string, files map[string]string) string {
	f.t.Helper()
	if f.Git("branch", "--list", name) == "" {
		f.Git("branch", name, "main")
	}
	// A work tree of its own leaves HEAD alone.
	tree := *f.Repo
	tree.Dir = filepath.Join(f.t.TempDir(), "tree")
	f.Git("worktree", "add", "--quiet", tree.Dir, name)
	defer f.Git("worktree", "remove", tree.Dir)
	for path, content := range files {
		if content == "" {
			tree.Remove(path)
		} else {
			tree.Write(path, content)
		}
	}
	return tree.Commit("Edit on " + name)
}

// openEgress edits the worker's live policy behind axsync's back.
func (f *gitFleet) openEgress(host string) {
	f.t.Helper()
	client, err := substrate.Dial(substrate.Config{Address: "unix://" + local.Home(f.home).ControlSocket()})
	f.check(err)
	defer client.Close()
	ctx, key := f.t.Context(), manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: "worker"}
	actor, err := client.Actor(ctx, key)
	f.check(err)
	policy, err := client.Policy(ctx, key)
	f.check(err)
	extra := policy.Rules[0]
	extra.Host = host
	_, err = client.Writer(func() error { return nil }).SetPolicy(ctx, actor, policy, func(egress.Policy) egress.Policy {
		return egress.NewPolicy(append([]egress.Rule{extra}, policy.Rules...))
	})
	f.check(err)
}

// becomes waits for a text to match, and returns it.
func becomes(t *testing.T, pattern string, read func() string) (text string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if text = read(); !regexp.MustCompile("(?s)" + pattern).MatchString(text) {
			return fmt.Errorf("no match for %s in:\n%.3000s", pattern, text)
		}
		return nil
	})
	return text
}

// holds checks that a text has each of the parts, and none of those that start with "!".
func holds(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if rest, negated := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == negated {
			t.Errorf("want %q in:\n%.3000s", part, text)
		}
	}
}

// hostedFleet is a gitFleet whose pull requests are on a fake GitHub.
type hostedFleet struct {
	*gitFleet
	github *githubtest.Server
}

func newHostedFleet(t *testing.T) *hostedFleet {
	t.Helper()
	t.Parallel()
	f := &hostedFleet{newGitFleet(t), githubtest.New(t)}
	f.env = append(f.env, "AXSYNC_GITHUB_API="+f.github.URL, "AXSYNC_GITHUB_REPO="+githubtest.Repo)
	return f
}

// follow starts a loop, and waits for its first green status.
func (f *hostedFleet) follow(args ...string) (log func() string, stop func()) {
	f.t.Helper()
	f.env = append(f.env, "GITHUB_TOKEN="+githubtest.Token)
	log, stop = f.loop(append([]string{"--sandbox", "simulated", "--repo", f.Dir, "--interval", "30ms", "--drift-interval", "150ms"}, args...)...)
	becomes(f.t, "synced", log)
	return log, stop
}

func (f *hostedFleet) open(branch string, fromFork bool, files map[string]string) (number int, head string) {
	head = f.branch(branch, files)
	return f.github.OpenPull(head, fromFork), head
}

// merge squashes. GitHub calls the pull request merged only after the branch has moved.
func (f *hostedFleet) merge(number int, branch string) string {
	f.Git("merge", "--quiet", "--squash", branch)
	commit := f.Commit("Merge " + branch)
	f.github.Merge(number, commit)
	return commit
}

// statuses has a line for each status of a commit in a context, oldest first.
func (f *hostedFleet) statuses(commit, context string) func() string {
	return func() (text string) {
		for _, status := range f.github.Statuses(commit) {
			if status.Context == context {
				text += status.State + ": " + status.Description + "\n"
			}
		}
		return text
	}
}

// comment is axsync's one comment on a pull request.
func (f *hostedFleet) comment(number int) func() string {
	return func() (body string) {
		for _, comment := range f.github.Comments(number) {
			if comment.User.Login == githubtest.Author {
				continue
			}
			if body != "" {
				f.t.Fatalf("pull request %d has two comments", number)
			}
			body = comment.Body
		}
		return body
	}
}

func (f *hostedFleet) issues() (text string) {
	for _, issue := range f.github.Issues() {
		text += fmt.Sprintf("#%d %s: %s\n", issue.Number, issue.State, issue.Body)
	}
	return text
}

// staysQuiet fails if anything is written during the next rounds of polling.
func (f *hostedFleet) staysQuiet() {
	f.t.Helper()
	writes, unchanged := f.github.Usage()
	testbed.Eventually(f.t, func() error {
		if _, now := f.github.Usage(); now < unchanged+20 {
			return fmt.Errorf("only %d reads were answered with 304", now-unchanged)
		}
		return nil
	})
	if now, _ := f.github.Usage(); now != writes {
		f.t.Errorf("an idle loop wrote %d times", now-writes)
	}
}
