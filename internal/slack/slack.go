// Package slack sets by how much the kernel may delay a new process's timers.
//
// A busy Go program has a thread that wakes every 20 microseconds, which costs a tenth of a
// sandbox's start. That thread takes its slack from whoever started the process.
package slack

import "time"

const (
	// Usual is the kernel's default, which a task's own programs get.
	Usual = 50 * time.Microsecond
	// Wide is for the supervisor, inits and runners.
	Wide = time.Millisecond
)
