package filetree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/testbed"
)

func wantGone(t *testing.T, path string) {
	t.Helper()
	testbed.Check(t, Remove(path))
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("it is left: %v", err)
	}
}

func TestRemoveIgnoresModesAndFollowsNoLink(t *testing.T) {
	dir, outside := filepath.Join(t.TempDir(), "task"), t.TempDir()
	testbed.Check(t, errors.Join(os.Chmod(outside, 0o555), os.MkdirAll(filepath.Join(dir, "a", "b"), 0o700)))
	testbed.Check(t, os.Symlink(outside, filepath.Join(dir, "a", "b", "link")))
	testbed.Check(t, errors.Join(os.Chmod(filepath.Join(dir, "a", "b"), 0o500), os.Chmod(filepath.Join(dir, "a"), 0), os.Chmod(dir, 0)))
	wantGone(t, dir)
	wantGone(t, filepath.Join(dir, "never", "there"))
	info, err := os.Stat(outside)
	testbed.Check(t, err)
	testbed.Equal(t, info.Mode().String(), "dr-xr-xr-x")
}

func TestATreeMayBeDeeperThanTheLimitOnOpenFiles(t *testing.T) {
	top := t.TempDir()
	t.Chdir(top)
	for range 2500 {
		testbed.Check(t, errors.Join(os.Mkdir("d", 0o700), unix.Chdir("d")))
	}
	testbed.Check(t, errors.Join(os.WriteFile("f", make([]byte, 1<<20), 0o600), unix.Chdir(top)))
	var limit unix.Rlimit
	testbed.Check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	testbed.Check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: limit.Max}))
	defer func() { testbed.Check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
	files := 0
	testbed.Check(t, Walk("d", func(*Entry) error { files++; return nil }, nil))
	testbed.Equal(t, files, 2501)
	wantGone(t, "d")
}
