package slack

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Set binds this goroutine to its thread and gives that a slack, until undo is called.
// Where the kernel has no such setting, nothing changes.
func Set(slack time.Duration) (undo func()) {
	runtime.LockOSThread()
	before, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0)
	return func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(before), 0, 0, 0)
		runtime.UnlockOSThread()
	}
}
