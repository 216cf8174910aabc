package source

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
)

// Long runs of files are opened from their directory, and short ones from the root.
func TestFilesOfOneNameInManyDirectoriesAreEachReadFromTheirOwn(t *testing.T) {
	root, want := t.TempDir(), map[string]string{}
	for dir, count := range map[string]int{"a": 30, "a/b": 3, "c": 30, ".": 30} {
		testbed.Check(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
		for i := range count {
			file, name := filepath.Join(dir, fmt.Sprintf("%d.yaml", i)), fmt.Sprintf("task-%d", len(want))
			text := "apiVersion: ax.io/v1alpha1\nkind: Task\nmetadata: {name: " + name + "}\nspec: {command: [agent]}\n"
			testbed.Check(t, os.WriteFile(filepath.Join(root, file), []byte(text), 0o644))
			want[name] = file
		}
	}
	revision, closer, err := OpenDir(root)
	testbed.Check(t, err)
	defer closer.Close()
	// The second reading shows that the first has left the root open.
	for range 2 {
		result := manifest.NewLoader(manifest.Options{}).Load(revision.FS)
		if len(result.Errors) > 0 || result.Fleet.Tasks.Len() != len(want) {
			t.Fatalf("read %d of %d tasks: %v", result.Readable.Tasks.Len(), len(want), result.Errors)
		}
		for key, task := range result.Fleet.Tasks.All() {
			if task.File != want[key.Name] {
				t.Errorf("%s is in %s, not in %s", key, want[key.Name], task.File)
			}
		}
	}
	entries, err := fs.ReadDir(revision.FS, "a/b")
	testbed.Check(t, err)
	if info, err := entries[0].Info(); err != nil || info.Name() != "0.yaml" || info.Size() == 0 {
		t.Errorf("the first entry is %v, %v", info, err)
	}
}
