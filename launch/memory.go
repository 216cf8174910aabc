package launch

import (
	"fmt"
	"io/fs"
	"strconv"
	"strings"
)

// Where a sandbox tells of its memory limit, in the format of cgroup v2.
const (
	LimitsDir        = "/sys/fs/cgroup"
	MemoryLimitFile  = "memory.max"
	MemoryEventsFile = "memory.events"
)

// MemoryLimit reads the limit in a LimitsDir. It is 0 if there is none.
func MemoryLimit(dir fs.FS) int64 {
	text, _ := fs.ReadFile(dir, MemoryLimitFile)
	limit, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return limit
}

// MemoryOverrun words the reason if a LimitsDir says that a process was killed for the limit. Else it is empty.
func MemoryOverrun(dir fs.FS) string {
	text, _ := fs.ReadFile(dir, MemoryEventsFile)
	events := "\n" + string(text)
	// A kill with no "oom" is for the whole machine's memory.
	if !strings.Contains(events, "\noom_kill ") || strings.Contains(events, "\noom_kill 0\n") || strings.Contains(events, "\noom 0\n") {
		return ""
	}
	return MemoryLimitMessage + " of " + memoryQuantity(MemoryLimit(dir)) + "; raise resources.limits.memory"
}

func memoryQuantity(bytes int64) string {
	if bytes%(1<<30) == 0 {
		return fmt.Sprint(bytes>>30, "Gi")
	}
	return fmt.Sprint((bytes+1<<19)>>20, "Mi")
}
