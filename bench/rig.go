package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"
)

// rig is a Redis, an embedded runtime and a directory for a fleet.
type rig struct {
	dir, home, fleet, redisURL string
	env                        []string
	redis                      *exec.Cmd
}

func newRig(sandbox string, env ...string) *rig { return newRigAt("", sandbox, env...) }

// newRigAt takes the runtime's home, or "" for one of its own.
func newRigAt(home, sandbox string, env ...string) *rig {
	dir := must(os.MkdirTemp("/tmp", "axbench"))
	address := freeAddress()
	_, port, _ := net.SplitHostPort(address)
	r := &rig{dir: dir, home: cmp.Or(home, filepath.Join(dir, "home")), fleet: filepath.Join(dir, "fleet"), redisURL: "redis://" + address}
	r.redis = exec.Command("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes")
	check(r.redis.Start())
	await(func() bool { return listens(address) })
	r.env = append(os.Environ(), "AXSYNC_HOME="+r.home, "AXSYNC_LOCAL=true", "AXSYNC_REDIS="+r.redisURL, "AXSYNC_SANDBOX="+sandbox)
	r.env = append(r.env, env...)
	check(os.Mkdir(r.fleet, 0o755))
	r.run("history")
	return r
}

func (r *rig) socket() string { return filepath.Join(r.home, "substrate.sock") }

func (r *rig) close() {
	_ = r.command(*binary, "local", "down").Run()
	_ = r.redis.Process.Kill()
	_ = r.redis.Wait()
	_ = os.RemoveAll(r.dir)
}

func (r *rig) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Dir, command.Env = r.fleet, r.env
	return command
}

func (r *rig) run(args ...string) cost { return measure(r.command(*binary, args...)) }

func (r *rig) git(args ...string) {
	measure(r.command("git", append([]string{"-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"}, args...)...))
}

func (r *rig) initGit() {
	r.git("init", "-q", "-b", "main")
	r.commit(".")
	r.git("gc", "-q")
}

func (r *rig) commit(path string) {
	r.git("add", path)
	r.git("commit", "-q", "--allow-empty", "-m", "Change the fleet")
}

// cost is a process's wall time and peak memory.
type cost struct {
	time      time.Duration
	mebibytes float64
}

func (c cost) String() string { return fmt.Sprintf("%8.3f s %6.0f MiB", c.time.Seconds(), c.mebibytes) }

func (c cost) over(other cost) string {
	return fmt.Sprintf("%7.1fx   %5.1fx", ratio(c.time, other.time), c.mebibytes/other.mebibytes)
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

func measure(command *exec.Cmd) cost {
	var errors bytes.Buffer
	command.Stderr = &errors
	// On Linux a child inherits this process's peak memory as its own, so that is reset.
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
	started := time.Now()
	if err := command.Run(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", command, err, &errors))
	}
	peak := float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		peak /= 1024
	}
	return cost{time.Since(started), peak}
}

func median(runs int, once func() cost) cost {
	costs := make([]cost, runs)
	for i := range costs {
		costs[i] = once()
	}
	slices.SortFunc(costs, func(a, b cost) int { return int(a.time - b.time) })
	return costs[runs/2]
}

func timed(do func()) cost {
	started := time.Now()
	do()
	return cost{time: time.Since(started)}
}

func (r *rig) plan(args ...string) cost {
	return median(5, func() cost { return r.run(append([]string{"plan", "--detailed-exitcode"}, args...)...) })
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

func listens(address string) bool {
	connection, err := net.Dial("tcp", address)
	return err == nil && connection.Close() == nil
}

func await(holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			panic("gave up waiting")
		}
	}
}
