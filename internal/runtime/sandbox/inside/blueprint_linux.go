package inside

import (
	"encoding/gob"
	"os"

	"golang.org/x/sys/unix"
)

// Blueprint is a sandbox with everything resolved to the host's paths, as an init needs it.
type Blueprint struct {
	Hostname string
	// Scratch is an empty directory for the writable root.
	Scratch string
	// ImageRoot is empty for the host's system directories.
	ImageRoot string
	// System is what a sandbox with no ImageRoot shows of the host.
	System  []Mount
	Account Account
	// Files are written, and Links made, by path.
	Files, Links map[string]string
	// Hidden are directories that stay out of sight even below a system directory.
	Hidden     []string
	Mounts     []Mount
	Command    []string
	Env        []string
	WorkingDir string
	Egress     bool
	// IsRunner says that the command is this binary, which keeps the init's timer slack.
	IsRunner bool
	// Filter is the seccomp program.
	Filter []unix.SockFilter
}

// Mount shows a directory or a file of the host at Path.
type Mount struct {
	Path, HostDir string
	ReadOnly      bool
}

// File holds the blueprint in memory, since an environment can be larger than a message.
func (b Blueprint) File() (*os.File, error) {
	fd, err := unix.MemfdCreate("blueprint", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "blueprint")
	if err = gob.NewEncoder(file).Encode(b); err == nil {
		_, err = file.Seek(0, 0)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
