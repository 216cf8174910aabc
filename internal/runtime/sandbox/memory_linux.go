package sandbox

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/launch"
)

const (
	// fastestGrowth, in bytes a second, says how soon a task could reach its limit.
	fastestGrowth = 2 << 30
	shortestPause = 50 * time.Millisecond
	longestPause  = time.Second
	// memoryGrace is for how long PID 1 alone may stay above the limit, so that it can record the end.
	memoryGrace = 5 * time.Second

	noMemoryEvent  = "oom 0\noom_kill 0\n"
	oneMemoryEvent = "oom 1\noom_kill 1\n"
)

// memoryWatch does for a sandbox what a cgroup would, and tells it so in the same files.
type memoryWatch struct {
	// proc is the sandbox's own /proc.
	proc  *os.File
	dir   string
	limit int64
}

func prepareMemoryWatch(dir string, limit int64) error {
	return errors.Join(os.Mkdir(dir, 0o755),
		setCgroup(dir, launch.MemoryLimitFile, strconv.FormatInt(limit, 10)), setCgroup(dir, launch.MemoryEventsFile, noMemoryEvent))
}

func (w memoryWatch) run(s *Sandbox) {
	defer w.proc.Close()
	var firstOver time.Time
	// safeUntil is the count of allocated bytes before which the sandbox cannot have reached its limit.
	var safeUntil int64
	for pause := shortestPause; ; {
		var allocated int64
		select {
		case <-s.done:
			return
		case allocated = <-machineAllocations.reach(safeUntil, pause, s.done):
		}
		pids := w.processes()
		used := w.use(pids)
		safeUntil = allocated + w.limit - used
		pause = min(max(time.Duration(float64(w.limit-used)/fastestGrowth*float64(time.Second)), shortestPause), longestPause)
		if used <= w.limit {
			continue
		}
		if firstOver.IsZero() {
			firstOver = time.Now()
			w.tell()
		}
		if time.Since(firstOver) > memoryGrace || w.sum([]string{"1"}, "status", "RssAnon:") > 2*w.limit+runnerAllowance {
			s.kill()
			return
		}
		w.killAllButFirst(pids)
	}
}

// runnerAllowance keeps a tiny limit from ending PID 1 before it has said why.
const runnerAllowance = 32 << 20

// tell writes in place, which a full disk allows and a reader never sees half done.
func (w memoryWatch) tell() {
	if file, err := os.OpenFile(w.dir+"/"+launch.MemoryEventsFile, os.O_WRONLY, 0); err == nil {
		_, _ = file.WriteString(oneMemoryEvent)
		_ = file.Close()
	}
	// The runner then reads it. A program that does not know the file ignores this signal.
	w.signal("1", unix.SIGCHLD)
}

func (w memoryWatch) processes() []string {
	_, _ = w.proc.Seek(0, 0)
	names, _ := w.proc.Readdirnames(-1)
	return slices.DeleteFunc(names, func(name string) bool { return name[0] < '0' || name[0] > '9' })
}

// use is the memory that the kernel cannot take back. It is exact only above the limit, since
// dividing shared pages among their users takes a walk through all of them.
func (w memoryWatch) use(pids []string) int64 {
	files := w.inMemory("1/root/dev/shm") + w.inMemory("1/root/etc")
	if atMost := files + w.sum(pids, "status", "RssAnon:", "RssShmem:", "VmSwap:"); atMost <= w.limit {
		return atMost
	}
	// A file in /dev/shm that is mapped counts once.
	return w.sum(pids, "smaps_rollup", "Pss_Anon:", "SwapPss:") + max(files, w.sum(pids, "smaps_rollup", "Pss_Shmem:"))
}

// inMemory is the size of the files in dir, if that is a tmpfs.
func (w memoryWatch) inMemory(dir string) int64 {
	file, err := w.open(dir, unix.O_PATH)
	if err != nil {
		return 0
	}
	defer file.Close()
	var mount unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &mount) != nil || mount.Type != unix.TMPFS_MAGIC {
		return 0
	}
	return int64(mount.Blocks-mount.Bfree) * mount.Frsize
}

// sum adds up, in bytes, some lines of a file that each process has. One that has ended adds nothing.
func (w memoryWatch) sum(pids []string, name string, labels ...string) (total int64) {
	var buffer [4096]byte
	for _, pid := range pids {
		file, err := w.open(pid+"/"+name, unix.O_RDONLY)
		if err != nil {
			continue
		}
		n, _ := file.Read(buffer[:])
		_ = file.Close()
		for _, label := range labels {
			_, rest, _ := bytes.Cut(buffer[:n], []byte("\n"+label))
			number, _, _ := bytes.Cut(rest, []byte("kB"))
			kibibytes, _ := strconv.ParseInt(strings.TrimSpace(string(number)), 10, 64)
			total += kibibytes << 10
		}
	}
	return total
}

func (w memoryWatch) open(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(int(w.proc.Fd()), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (w memoryWatch) killAllButFirst(pids []string) {
	for _, pid := range pids {
		if pid != "1" {
			w.signal(pid, unix.SIGKILL)
		}
	}
}

func (w memoryWatch) signal(pid string, signal unix.Signal) {
	if process, err := w.open(pid, unix.O_DIRECTORY); err == nil {
		_ = unix.PidfdSendSignal(int(process.Fd()), signal, nil, 0) // it may have ended
		_ = process.Close()
	}
}
