package main

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/testbed"
)

var soakTime = flag.Duration("soak", 0, "run TestSoak for this long; by default it causes each fault once")

// soak is three replicas, and everything that they depend on, on loopback.
type soak struct {
	*testing.T
	dir      string
	env      []string
	repo     *testbed.Repo
	github   *githubtest.Server
	gitURL   string
	sentinel string
	away     struct{ git, github atomic.Bool }
	runtime  *exec.Cmd
	replicas [3]*exec.Cmd
	// metrics is the address of replica 0, which is never killed so that its growth shows.
	metrics string
	random  *rand.Rand
	tip     string
	version int
}

func TestSoak(t *testing.T) {
	s := newSoak(t)
	faults := []func(){s.killReplica, s.pauseReplicas, s.failRedisOver, s.emptyRedis, s.killRuntime, s.outage(&s.away.git), s.outage(&s.away.github)}
	s.converge()
	actors := s.actors()
	var heap, goroutines []float64
	for deadline := time.Now().Add(*soakTime); len(heap) == 0 || time.Now().Before(deadline); {
		s.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, fault := range faults {
			s.commit()
			fault()
		}
		s.converge()
		heap, goroutines = append(heap, s.metric("go_memstats_heap_inuse_bytes")/(1<<20)), append(goroutines, s.metric("go_goroutines"))
	}
	t.Logf("%d commits, %d faults; heap in MiB %.0f; goroutines %.0f", s.version, len(heap)*len(faults), heap, goroutines)
	if now := s.actors(); !slices.Equal(now, actors) {
		t.Errorf("actors were replaced, and their files lost:\n%s\n%s", actors, now)
	}
	if half := len(heap) / 2; half > 1 {
		if slices.Min(heap[half:]) > 1.5*slices.Max(heap[:half]) || slices.Min(goroutines[half:]) > slices.Max(goroutines[:half])+10 {
			t.Error("memory or goroutines grow")
		}
	}
}

func newSoak(t *testing.T) *soak {
	s := &soak{T: t, dir: testbed.ShortDir(t), repo: testbed.NewRepo(t), github: githubtest.New(t), random: rand.New(rand.NewPCG(1, 1))}
	git, err := exec.LookPath("git")
	s.check(err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: append(testbed.GitEnv(), "GIT_HTTP_EXPORT_ALL=1", "GIT_PROJECT_ROOT="+s.repo.Dir)}
	api, err := url.Parse(s.github.URL)
	s.check(err)
	s.gitURL = s.serve(backend, &s.away.git) + "/.git"
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "AXSYNC_HOME=" + s.dir + "/home", "AXSYNC_REDIS=" + s.startRedis(),
		"AXSYNC_SUBSTRATE=unix://" + s.dir + "/home/substrate.sock", "GITHUB_TOKEN=" + githubtest.Token,
	}
	s.env = append(s.env, "AXSYNC_GITHUB_REPO="+githubtest.Repo, "AXSYNC_GITHUB_API="+s.serve(httputil.NewSingleHostReverseProxy(api), &s.away.github))
	s.startRuntime()
	s.repo.Write("axsync.yaml", "fleet: soak\n")
	for i := range 60 {
		s.writeTask(i)
	}
	s.commit()
	s.metrics = "127.0.0.1:" + testbed.Port(s)
	for i := range s.replicas {
		s.startReplica(i)
	}
	return s
}

func (s *soak) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *soak) serve(handler http.Handler, away *atomic.Bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if away.Load() {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	s.Cleanup(server.Close)
	return server.URL
}

func (s *soak) start(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env, command.Dir, command.Stderr = s.env, s.dir, s.Output()
	if *soakTime == 0 && !testing.Verbose() {
		command.Stderr = nil
	}
	s.check(command.Start())
	s.Cleanup(func() { kill(command) })
	return command
}

func kill(command *exec.Cmd) {
	_ = command.Process.Kill()
	_ = command.Wait()
}

func (s *soak) output(program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Env, command.Dir = s.env, s.repo.Dir
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return string(output), err
}

func (s *soak) await(pattern, program string, args ...string) {
	s.Helper()
	testbed.Eventually(s, func() error {
		output, err := s.output(program, args...)
		if err == nil && !regexp.MustCompile(pattern).MatchString(output) {
			return fmt.Errorf("no match for %s in %s", pattern, output)
		}
		return err
	})
}

func (s *soak) startRedis() string {
	if _, err := exec.LookPath("redis-server"); err != nil {
		testbed.Skip(s, "redis-server is not installed")
	}
	primary, replica := testbed.Port(s), testbed.Port(s)
	s.sentinel = testbed.Port(s)
	common := []string{"--bind", "127.0.0.1", "--save", "", "--repl-diskless-sync-delay", "0"}
	s.start("redis-server", append(common, "--port", primary, "--dbfilename", "a.rdb")...)
	s.start("redis-server", append(common, "--port", replica, "--dbfilename", "b.rdb", "--replicaof", "127.0.0.1", primary)...)
	s.await("state=online", "redis-cli", "-p", primary, "info", "replication")
	config := filepath.Join(s.dir, "sentinel.conf")
	s.check(os.WriteFile(config, fmt.Appendf(nil, "bind 127.0.0.1\nport %s\nsentinel monitor main 127.0.0.1 %s 1\n", s.sentinel, primary), 0o600))
	s.start("redis-server", config, "--sentinel")
	s.await(primary, "redis-cli", "-p", s.sentinel, "sentinel", "get-master-addr-by-name", "main")
	return "redis+sentinel://127.0.0.1:" + s.sentinel + "?master_name=main"
}

func (s *soak) primary() string {
	output, err := s.output("redis-cli", "-p", s.sentinel, "sentinel", "get-master-addr-by-name", "main")
	s.check(err)
	return strings.Fields(output)[1]
}

func (s *soak) startRuntime() {
	s.runtime = s.start(binary, "local", "serve", "--sandbox", "simulated")
	s.await("^Running", binary, "local", "status")
}

func (s *soak) startReplica(i int) {
	args := []string{"run", "--repo", s.gitURL, "--interval", "200ms", "--drift-interval", "1s", "--cache-dir", fmt.Sprint(s.dir, "/cache", i)}
	if i == 0 {
		args = append(args, "--listen", s.metrics)
	}
	s.replicas[i] = s.start(binary, args...)
}

func (s *soak) writeTask(i int) {
	s.repo.Write(fmt.Sprintf("task-%d.yaml", i), fmt.Sprintf(
		"{apiVersion: ax.io/v1alpha1, kind: Task, metadata: {name: t%d, atespace: team-%d}, spec: {gateway: {name: gw}, command: [v%d]}}", i, i%6, s.version))
}

func (s *soak) commit() {
	s.version++
	s.writeTask(s.random.IntN(60))
	s.writeTask(s.random.IntN(60))
	var gateways strings.Builder
	for team := range 6 {
		fmt.Fprintf(&gateways, "---\n{apiVersion: ax.io/v1alpha1, kind: Gateway, metadata: {name: gw, atespace: team-%d}, "+
			"spec: {egress: {allowlist: {hosts: [{host: h%d.example.com}]}}}}\n", team, (s.version+team)/6)
	}
	s.repo.Write("gateways.yaml", gateways.String())
	s.tip = s.repo.Commit("Change the fleet")
}

// lasting commits during a fault. Its length is the fault's, and no wait for anything.
func (s *soak) lasting(length time.Duration) {
	s.commit()
	time.Sleep(length)
}

func (s *soak) killReplica() {
	i := 1 + s.random.IntN(2)
	kill(s.replicas[i])
	s.lasting(time.Second)
	s.startReplica(i)
}

// pauseReplicas outlasts the lease, so that whichever led wakes up to find another.
func (s *soak) pauseReplicas() {
	awake := s.random.IntN(3)
	signal := func(signal syscall.Signal) {
		for i, replica := range s.replicas {
			if i != awake {
				s.check(replica.Process.Signal(signal))
			}
		}
	}
	signal(syscall.SIGSTOP)
	s.commit()
	s.await("No drift", binary, "drift")
	signal(syscall.SIGCONT)
}

func (s *soak) failRedisOver() {
	old := s.primary()
	s.await("^OK", "redis-cli", "-p", s.sentinel, "sentinel", "failover", "main")
	s.commit()
	s.await("role:slave", "redis-cli", "-p", old, "info", "replication")
}

func (s *soak) emptyRedis() { s.await("^OK", "redis-cli", "-p", s.primary(), "flushall") }

func (s *soak) killRuntime() {
	kill(s.runtime)
	s.lasting(time.Second)
	s.startRuntime()
}

func (s *soak) outage(away *atomic.Bool) func() {
	return func() {
		away.Store(true)
		s.lasting(2 * time.Second)
		away.Store(false)
	}
}

// converge waits until the fleet is as the tip says, and GitHub has been told so once.
func (s *soak) converge() {
	s.Helper()
	s.await("No drift: 60 tasks", binary, "drift")
	testbed.Eventually(s, func() error {
		statuses := s.github.Statuses(s.tip)
		if len(statuses) == 0 || statuses[len(statuses)-1].State != "success" {
			return fmt.Errorf("the statuses are %v", statuses)
		}
		if len(slices.Compact(slices.Clone(statuses))) != len(statuses) {
			s.Fatalf("a status was posted twice: %v", statuses)
		}
		return nil
	})
	s.await(`\A[^\n]*\n([^\n]* Running [^\n]*\n){60}\z`, binary, "get", "tasks")
}

func (s *soak) actors() []string {
	output, err := s.output(binary, "get", "tasks", "-o", "json")
	s.check(err)
	return regexp.MustCompile(`"uid": "[^"]+"`).FindAllString(output, -1)
}

func (s *soak) metric(name string) float64 {
	response, err := http.Get("http://" + s.metrics + "/metrics")
	s.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.check(err)
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)
	if match == nil {
		s.Fatalf("/metrics has no %s", name)
	}
	value, err := strconv.ParseFloat(string(match[1]), 64)
	s.check(err)
	return value
}
