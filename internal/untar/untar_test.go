package untar

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

// archiveOf reads "dir/", "link>target" and "file".
func archiveOf(t *testing.T, entries ...string) *bytes.Buffer {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Typeflag: tar.TypeReg, Size: 1, Mode: 0o6777}
		if name, target, isLink := strings.Cut(entry, ">"); isLink {
			header = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if name, isDir := strings.CutSuffix(entry, "/"); isDir {
			header = &tar.Header{Name: name, Typeflag: tar.TypeDir}
		}
		testbed.Check(t, writer.WriteHeader(header))
		_, err := writer.Write(make([]byte, header.Size))
		testbed.Check(t, err)
	}
	testbed.Check(t, writer.Close())
	return &archive
}

func TestArchivesThatAreRefused(t *testing.T) {
	for name, entries := range map[string][]string{
		"an empty one":           {},
		"a path that climbs":     {"top/", "top/../x"},
		"an absolute path":       {"top/", "/x"},
		"a path beside the top":  {"top/", "x"},
		"a file through a link":  {"top/", "top/d/", "top/l>d", "top/l/x"},
		"a file over a link":     {"top/", "top/l>x", "top/l"},
		"more than is allowed":   {"top/", "top/a", "top/b", "top/c"},
		"a directory over a one": {"top/", "top/l>.", "top/l/"},
	} {
		if _, err := Into(t.TempDir(), "top", archiveOf(t, entries...), 2); err == nil {
			t.Errorf("%s was unpacked", name)
		}
	}
}

func TestNoChainOfLinksLeadsOut(t *testing.T) {
	random, followed := rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		entries := []string{"top/", "top/d/", "top/d/f"}
		for _, name := range []string{"top/a", "top/b", "top/d/a", "top/d/b"} {
			parts := make([]string, 1+random.IntN(3))
			for i := range parts {
				parts[i] = []string{"..", "..", ".", "a", "b", "d", ""}[random.IntN(7)]
			}
			entries = append(entries, name+">"+strings.Join(parts, "/"))
		}
		dir, err := filepath.EvalSymlinks(t.TempDir())
		testbed.Check(t, err)
		_, err = Into(dir, "top", archiveOf(t, entries...), 1)
		testbed.Check(t, err)
		testbed.Check(t, filepath.WalkDir(dir+"/top", func(name string, entry fs.DirEntry, err error) error {
			if end, err := filepath.EvalSymlinks(name); err == nil && entry.Type() == fs.ModeSymlink {
				followed++
				if !strings.HasPrefix(end+"/", dir+"/top/") {
					t.Errorf("of %v, %s leads to %s", entries, name, end)
				}
			}
			return err
		}))
		if info, err := os.Stat(dir + "/top/d/f"); err != nil || info.Mode()&^0o755 != 0 {
			t.Fatalf("the file is %v: %v", info, err)
		}
	}
	if followed == 0 {
		t.Error("no link was made")
	}
}
