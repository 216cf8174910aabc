//go:build !linux

package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

func flush(*os.File) error { return unix.Sync() }

// FlushAlone is never done here.
func FlushAlone(string) (done bool, err error) { return false, nil }
