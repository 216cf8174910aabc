package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
)

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

func scriptCommands() map[string]scriptCommand {
	return map[string]scriptCommand{
		"exits": exits, "eventually": eventually, "replace": replace, "commit": commit, "capture": capture, "kill-runtime": killRuntime,
		"need-namespaces": needNamespaces, "start-redis": startRedis, "start-github": startGitHub, "status-becomes": statusBecomes,
		"reach-becomes": reachBecomes, "keep-clear-of": keepClearOf,
	}
}

func testOf(ts *testscript.TestScript) testing.TB { return ts.Value(testKey{}).(testing.TB) }

// exits CODE PROGRAM ARGS... runs a program that must end with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if failure, failed := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); failed {
		code = failure.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// waitFor fails the script, with its log, if check never passes.
func waitFor(ts *testscript.TestScript, check func() error) {
	testbed.Eventually(scriptFailer{testOf(ts), ts}, check)
}

type scriptFailer struct {
	testing.TB
	script *testscript.TestScript
}

func (f scriptFailer) Fatalf(format string, values ...any) { f.script.Fatalf(format, values...) }

// eventually PATTERN PROGRAM ARGS... runs a program until its output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	waitFor(ts, func() error {
		err := ts.Exec(args[1], args[2:]...)
		if !pattern.MatchString(ts.ReadFile("stdout")) {
			return errors.Join(fmt.Errorf("no match for %s", args[0]), err)
		}
		return nil
	})
}

// replace FILE OLD NEW edits a file, which must hold OLD. In NEW, \n is a line break.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	content := ts.ReadFile(args[0])
	if !strings.Contains(content, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	edited := strings.ReplaceAll(content, args[1], strings.ReplaceAll(args[2], `\n`, "\n"))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(edited), 0o644))
}

// capture NAME PATTERN sets a variable to the pattern's first group in the last stdout.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s", args[1])
	}
	ts.Setenv(args[0], match[1])
}

// commit PARAGRAPH... commits the current directory, and sets $COMMIT.
func commit(ts *testscript.TestScript, _ bool, args []string) {
	message := strings.Join(args, "\n\n")
	for _, command := range [][]string{{"init", "-q", "-b", "main"}, {"add", "-A"}, {"commit", "-q", "--allow-empty", "-m", message}, {"rev-parse", "HEAD"}} {
		ts.Check(ts.Exec("git", command...))
	}
	capture(ts, false, []string{"COMMIT", `^(\w+)$`})
}

// keep-clear-of HH:MM ZONE lets that time of day pass first, if it could come while the script runs.
func keepClearOf(ts *testscript.TestScript, _ bool, args []string) {
	const longestScript = 2 * time.Minute
	zone, err := time.LoadLocation(args[1])
	ts.Check(err)
	end := time.Now().Add(longestScript).In(zone)
	moment, err := time.ParseInLocation("2006-01-02 15:04", end.Format(time.DateOnly)+" "+args[0], zone)
	ts.Check(err)
	if moment.Before(end) {
		time.Sleep(time.Until(moment))
	}
}

func needNamespaces(ts *testscript.TestScript, _ bool, _ []string) {
	if err := sandbox.Check(); err != nil {
		testbed.Skip(testOf(ts), err.Error())
	}
}

// start-redis makes later commands keep their state in a new Redis, at $REDIS_SOCKET.
func startRedis(ts *testscript.TestScript, _ bool, _ []string) {
	url := testbed.Redis(testOf(ts))
	ts.Setenv("AXSYNC_REDIS", url)
	ts.Setenv("REDIS_SOCKET", strings.TrimPrefix(url, "unix://"))
}

// start-github makes later commands report to a fake GitHub.
func startGitHub(ts *testscript.TestScript, _ bool, _ []string) {
	server := githubtest.New(testOf(ts))
	servicesOf(ts).github = server
	ts.Setenv("AXSYNC_GITHUB_API", server.URL)
	ts.Setenv("AXSYNC_GITHUB_REPO", githubtest.Repo)
	ts.Setenv("GITHUB_TOKEN", githubtest.Token)
}

// status-becomes PATTERN waits for the newest status of $COMMIT, as "context state: description",
// and prints all its statuses.
func statusBecomes(ts *testscript.TestScript, _ bool, args []string) {
	var lines []string
	waitFor(ts, func() error {
		lines = nil
		for _, status := range servicesOf(ts).github.Statuses(ts.Getenv("COMMIT")) {
			lines = append(lines, fmt.Sprintf("%s %s: %s", status.Context, status.State, status.Description))
		}
		if len(lines) == 0 || !regexp.MustCompile(args[0]).MatchString(lines[len(lines)-1]) {
			return fmt.Errorf("the statuses are %q", lines)
		}
		return nil
	})
	fmt.Fprintln(ts.Stdout(), strings.Join(lines, "\n"))
}

// services are what one script has started.
type services struct {
	github *githubtest.Server
	guide  *guideReader
}

type servicesKey struct{}

func servicesOf(ts *testscript.TestScript) *services { return ts.Value(servicesKey{}).(*services) }
