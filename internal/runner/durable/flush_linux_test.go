package durable

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/testbed"
)

func TestFlushingFileByFileLeavesNothingUnwritten(t *testing.T) {
	volume := t.TempDir()
	testbed.Check(t, os.MkdirAll(filepath.Join(volume, "a/b"), 0o755))
	testbed.Check(t, unix.Mkfifo(filepath.Join(volume, "fifo"), 0o600))
	testbed.Check(t, os.Symlink("nowhere", filepath.Join(volume, "link")))
	names := []string{"top", "a/b/deep"}
	for _, name := range names {
		testbed.Check(t, os.WriteFile(filepath.Join(volume, name), make([]byte, 1<<20), 0o400))
	}
	for atMost, want := range map[int]bool{4: false, 5: true} {
		done, err := flushFiles(volume, atMost)
		testbed.Check(t, err)
		testbed.Equal(t, done, want)
	}
	for _, name := range names {
		file, err := os.Open(filepath.Join(volume, name))
		testbed.Check(t, err)
		defer file.Close()
		var pages unix.Cachestat_t
		// A kernel before 6.5 does not count them.
		if unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &pages, 0) == nil {
			testbed.Equal(t, pages.Dirty+pages.Writeback, 0)
		}
	}
}
