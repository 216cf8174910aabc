package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/charmbracelet/log"
	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
)

type (
	layer = imagetest.Layer
	entry = imagetest.Entry
)

func file(name, text string) entry { return entry{Name: name, Text: text} }
func symlink(name, target string) entry {
	return entry{Name: name, Text: target, Type: tar.TypeSymlink}
}
func link(name, target string) entry { return entry{Name: name, Text: target, Type: tar.TypeLink} }

func openStore(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(dir, log.New(io.Discard), func(string) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	return store
}

// contents gives the text of each regular file below dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Mode()&fs.ModeSetuid != 0 {
			return errors.Join(err, errors.New(name+" is set-uid"))
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		found[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestLayers(t *testing.T) {
	host, store, outside := imagetest.Registry(t, nil), openStore(t, t.TempDir()), t.TempDir()
	for behaviour, c := range map[string]struct {
		layers []layer
		want   map[string]string
	}{
		"a whiteout removes a file or a tree": {
			[]layer{{file("a", "1"), file("d/b", "2"), file("c", "3")}, {file(".wh.a", ""), file(".wh.d", "")}},
			map[string]string{"c": "3"},
		},
		"an opaque directory keeps only its own layer's files, in any order": {
			[]layer{{file("d/old", "1"), file("d/e/old", "2")}, {file("d/e/new", "3"), file("d/.wh..wh..opq", ""), file("d/z", "4")}},
			map[string]string{"d/e/new": "3", "d/z": "4"},
		},
		"a hard link keeps its text when the other name is replaced": {
			[]layer{{file("a", "old"), link("b", "/a")}, {file("a", "new")}},
			map[string]string{"a": "new", "b": "old"},
		},
		"a file and a directory replace each other": {
			[]layer{{file("a", "1"), file("b/c", "2")}, {{Name: "a", Type: tar.TypeDir}, file("a/x", "3"), file("b", "4")}},
			map[string]string{"a/x": "3", "b": "4"},
		},
		"names and links stay inside the root": {
			[]layer{{file("../../up", "1"), symlink("out", outside), file("out/a", "2"), symlink("b", outside+"/b"), file("b", "3")}},
			map[string]string{"up": "1", outside[1:] + "/a": "2", "b": "3"},
		},
	} {
		t.Run(behaviour, func(t *testing.T) {
			image, err := store.Get(t.Context(), imagetest.Push(t, host, v1.Config{}, c.layers...))
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, contents(t, image.Root)); diff != "" {
				t.Error(diff)
			}
			if escaped := contents(t, outside); len(escaped) > 0 {
				t.Errorf("written outside: %v", escaped)
			}
		})
	}
}

func TestABadImageLeavesNothing(t *testing.T) {
	dir, secret := t.TempDir(), filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	host, store := imagetest.Registry(t, nil), openStore(t, dir)
	store.limit = budget{bytes: 10, entries: 2}
	for want, bad := range map[string]layer{
		"limit of 10 B": {file("a", "123456"), file("b", "123456")},
		"or 2 files":    {file("a", ""), file("b", ""), file("c", "")},
		"names no file": {file("a/.wh...", "")},
		"no such file":  {link("a", "../../../../../../../.."+secret)},
	} {
		_, err := store.Get(t.Context(), imagetest.Push(t, host, v1.Config{}, bad))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if left := contents(t, dir); len(left) > 0 {
		t.Errorf("left in the cache: %v", left)
	}
}

func TestALayerThatDoesNotMatchItsDigestIsRefused(t *testing.T) {
	var blobs atomic.Int32
	host := imagetest.Registry(t, func(w http.ResponseWriter, r *http.Request) bool {
		// The first blob is the config. The layer becomes an empty archive of the same size.
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/blobs/") || blobs.Add(1) == 1 {
			return false
		}
		_, _ = w.Write(make([]byte, 2048))
		return true
	})
	_, err := openStore(t, t.TempDir()).Get(t.Context(), imagetest.Push(t, host, v1.Config{}, layer{file("a", "1")}))
	if err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("got %v", err)
	}
}

func TestOnePullOutlivesItsCallerAndServesTheRest(t *testing.T) {
	impatient, giveUp := context.WithCancel(t.Context())
	proceed := make(chan struct{})
	var pulls atomic.Int32
	host := imagetest.Registry(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/") {
			pulls.Add(1)
			giveUp()
			<-proceed
		}
		return false
	})
	reference, dir := imagetest.Push(t, host, v1.Config{}, layer{file("a", "1")}), t.TempDir()
	store := openStore(t, dir)
	if _, err := store.Get(impatient, reference); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	close(proceed)
	if _, err := store.Get(t.Context(), reference); err != nil {
		t.Fatal(err)
	}
	store.Close()
	if _, err := openStore(t, dir).Get(t.Context(), reference); err != nil || pulls.Load() != 1 {
		t.Errorf("%d pulls, error %v", pulls.Load(), err)
	}
}

func TestAnImageThatWasStoredWithoutItsUserLearnsIt(t *testing.T) {
	var isDown atomic.Bool
	host := imagetest.Registry(t, func(w http.ResponseWriter, _ *http.Request) bool {
		if isDown.Load() {
			w.WriteHeader(http.StatusNotFound)
		}
		return isDown.Load()
	})
	store, reference := openStore(t, t.TempDir()), imagetest.Push(t, host, v1.Config{User: "agent"}, layer{file("a", "")})
	image, err := store.Get(t.Context(), reference)
	testbed.Check(t, err)
	testbed.Check(t, os.WriteFile(filepath.Join(image.Root, "..", configFile), []byte(`{"env":null,"command":null,"workingDir":""}`), 0o600))
	for _, step := range []struct {
		isDown bool
		user   string
	}{{true, ""}, {false, "agent"}, {true, "agent"}} {
		isDown.Store(step.isDown)
		image, err = store.Get(t.Context(), reference)
		testbed.Check(t, err)
		testbed.Equal(t, image.User, step.user)
	}
}

func TestCollectSparesWhatIsNamedOrHeld(t *testing.T) {
	dir, host := t.TempDir(), imagetest.Registry(t, nil)
	store, references := openStore(t, dir), map[string]string{}
	for _, name := range []string{"named", "held", "unused"} {
		references[name] = imagetest.Push(t, host, v1.Config{}, layer{file(name, "")})
		_, err := store.Get(t.Context(), references[name])
		testbed.Check(t, err)
	}
	left := func() (names []string) {
		testbed.Check(t, store.Collect([]string{references["named"]}))
		for name := range contents(t, dir) {
			names = append(names, filepath.Base(name))
		}
		slices.Sort(names)
		return slices.DeleteFunc(names, func(name string) bool { return name == configFile })
	}
	release := store.Hold(references["held"])
	testbed.Equal(t, left(), []string{"held", "named"})
	release()
	testbed.Equal(t, left(), []string{"named"})
}
