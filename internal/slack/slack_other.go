//go:build !linux

package slack

import "time"

// Set changes nothing on this system.
func Set(time.Duration) (undo func()) { return func() {} }
