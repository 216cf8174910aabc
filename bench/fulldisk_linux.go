package main

import (
	"os"

	"github.com/axsync/axsync/internal/testbed"
)

// revokeOnAFullDisk runs this program again, in a namespace in which it may mount a small disk.
func revokeOnAFullDisk() {
	again := testbed.WithOwnMounts("-axsync", *binary)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	check(again.Run())
}

// runsAgain does the work of that second run, if this is one.
func runsAgain() bool {
	if !testbed.HasOwnMounts() {
		return false
	}
	home := must(os.MkdirTemp("/tmp", "axbench"))
	defer os.Remove(home)
	defer must(testbed.MountSmallDisk(home, int(must(os.Stat(*binary)).Size()>>20)+64))()
	timeRevocation(newRigAt(home, "namespaces"), trouble{label: "a task has filled the disk", begin: func(v *revoking) {
		v.land("hog", "command: [sh, -c, 'while true; do cat /dev/zero >> big; done']")
		await(func() bool { return v.prints("DiskFull", "get", "tasks") })
	}})
	return true
}
