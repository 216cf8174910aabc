package source

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func TestFollowingABranch(t *testing.T) {
	for name, serve := range map[string]func(*testing.T, *testbed.Repo) GitOptions{
		"path": func(_ *testing.T, repo *testbed.Repo) GitOptions { return GitOptions{URL: repo.Dir} },
		"bare": func(_ *testing.T, repo *testbed.Repo) GitOptions {
			return GitOptions{URL: "file://" + repo.Dir + "/.git"}
		},
		"http": func(t *testing.T, repo *testbed.Repo) GitOptions { return GitOptions{URL: serveHTTP(t, repo).URL} },
		"multi_ack": func(t *testing.T, repo *testbed.Repo) GitOptions {
			server := newHTTPServer(t, repo)
			server.backend = testbed.DemandMultiAck(server.backend)
			server.Start()
			return GitOptions{URL: server.URL}
		},
		"ssh": func(t *testing.T, repo *testbed.Repo) GitOptions { return serveSSH(t, repo).options(t, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := testbed.NewRepo(t)
			options := serve(t, repo)
			git := follow(t, options)
			testbed.Equal(t, errors.Is(pollError(t, git), ErrNoCommit), true)

			repo.Write("d/a", "one")
			first := repo.Commit("First\n\nBody")
			revision := next(t, git)
			testbed.Equal(t, []any{revision.Commit, revision.Subject, revision.Whole}, []any{first, "First", true})
			stays(t, git)

			repo.Write("d/b", "two")
			repo.Commit("Second")
			repo.Git("gc", "--quiet")
			testbed.Equal(t, next(t, git).Changed, []string{"d/b"})

			repo.Git("reset", "--hard", first)
			repo.Write("d/a", "forced")
			repo.Commit("Forced")
			revision = next(t, git)
			testbed.Equal(t, revision.Changed, []string{"d/a", "d/b"})
			testbed.Equal(t, read(t, revision.FS, "d/a"), "forced")
			parent, err := git.Repository().At("main~1")
			testbed.Check(t, err)
			testbed.Equal(t, parent.Commit, first)

			options.Branch = "live"
			repo.Git("branch", "live", first)
			live := follow(t, options)
			next(t, live)
			repo.Git("branch", "-D", "live")
			failsWith(t, pollError(t, live), `no branch "live"`)
			repo.Git("branch", "live")
			testbed.Equal(t, next(t, live).Changed, []string{"d/a"})

			repo.Git("tag", "light", first)
			repo.Git("tag", "--message", "Release", "v1", first)
			for _, options.Branch = range []string{"refs/tags/light", "refs/tags/v1", "v1"} {
				live = follow(t, options)
				testbed.Equal(t, next(t, live).Commit, first)
			}
			repo.Git("branch", "v1")
			stays(t, live)
			moved := repo.Commit("Third")
			repo.Git("tag", "--force", "--message", "Moved", "v1")
			testbed.Equal(t, next(t, live).Commit, moved)
			repo.Git("tag", "--delete", "v1")
			failsWith(t, pollError(t, live), `no tag "v1"`)
		})
	}
}

// snapshot maps each path to its content, or to "/" for a directory.
func snapshot(t testing.TB, files fs.FS) map[string]string {
	contents := map[string]string{}
	testbed.Check(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case path == ".git":
			return fs.SkipDir
		case entry.IsDir():
			contents[path] = "/"
		default:
			contents[path] = read(t, files, path)
		}
		return err
	}))
	return contents
}

// differences lists the topmost paths at which two snapshots differ.
func differences(before, after map[string]string) (paths []string) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if before[path] != after[path] && !covers(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func covers(changed []string, path string) bool {
	return slices.ContainsFunc(changed, func(top string) bool { return strings.HasPrefix(path+"/", top+"/") })
}

// editRandomly writes, removes or moves something, with names that Git and plain sorting order differently.
func editRandomly(random *rand.Rand, dir string) {
	pick := func() string {
		path := dir
		for range 1 + random.IntN(3) {
			path = filepath.Join(path, []string{"a", "a.b", "a0"}[random.IntN(3)])
		}
		return path
	}
	// An edit that does not fit the tree fails and is skipped.
	switch path := pick(); random.IntN(6) {
	case 0:
		_ = os.RemoveAll(path)
	case 1, 2:
		_ = os.Rename(path, pick())
	default:
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.WriteFile(path, fmt.Append(nil, random.IntN(3)), 0o644)
	}
}

func TestChangedIsExactAndPacksStayFew(t *testing.T) {
	t.Parallel()
	repo, random := oneFileRepo(t), rand.New(rand.NewPCG(1, 2))
	git := follow(t, GitOptions{URL: serveHTTP(t, repo).URL})
	before := snapshot(t, next(t, git).FS)
	for range 2*maxSmallPacks + 5 {
		for range 6 {
			editRandomly(random, repo.Dir)
		}
		repo.Commit("Edit")
		revision := next(t, git)
		after := snapshot(t, revision.FS)
		testbed.Equal(t, revision.Whole, false)
		testbed.Equal(t, revision.Changed, differences(before, after))
		for path, content := range snapshot(t, os.DirFS(repo.Dir)) {
			testbed.Equal(t, content == "/" || after[path] == content, true)
		}
		before = after
	}
	packs, err := git.mirror.cache.packs()
	testbed.Check(t, err)
	testbed.Equal(t, len(packs) <= maxSmallPacks+1, true)
	repo.Git("--git-dir", git.mirror.cache.dir, "fsck", "--strict")
}

func TestAnUnchangedTipFetchesNothingAndKeepsNothing(t *testing.T) {
	server := serveHTTP(t, oneFileRepo(t))
	options := GitOptions{URL: server.URL, CacheDir: t.TempDir()}
	git := follow(t, options)
	next(t, git)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for range 100 {
		stays(t, git)
	}
	if grown := heap() - before; grown > 256<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	testbed.Check(t, git.Close())
	next(t, follow(t, options))
	testbed.Equal(t, server.fetches.Load(), 1)

	testbed.Equal(t, read(t, next(t, follow(t, options)).FS, "a.yaml"), "one") // a second user gets a slot of its own
	testbed.Equal(t, server.fetches.Load(), 2)
}

func TestTheCacheHealsItself(t *testing.T) {
	flip := func(path string) error {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		content[len(content)-25] ^= 0xff
		return errors.Join(os.Remove(path), os.WriteFile(path, content, 0o600))
	}
	for _, damage := range []struct {
		name, pattern string
		do            func(string) error
	}{
		{"a flipped byte in a pack", "objects/pack/*.pack", flip},
		{"a flipped byte in an index", "objects/pack/*.idx", flip},
		{"a lost pack", "objects/pack/*.pack", os.Remove},
		{"a lost index", "objects/pack/*.idx", os.Remove},
		{"an empty HEAD", "HEAD", func(path string) error { return os.Truncate(path, 0) }},
	} {
		t.Run(damage.name, func(t *testing.T) {
			options := GitOptions{URL: serveHTTP(t, oneFileRepo(t)).URL, CacheDir: t.TempDir()}
			git := follow(t, options)
			next(t, git)
			testbed.Check(t, git.Close())
			paths, err := filepath.Glob(filepath.Join(git.mirror.cache.dir, damage.pattern))
			testbed.Check(t, err)
			testbed.Check(t, damage.do(paths[0]))
			testbed.Equal(t, read(t, next(t, follow(t, options)).FS, "a.yaml"), "one")
		})
	}
	t.Run("deleted while in use", func(t *testing.T) {
		repo := oneFileRepo(t)
		options := GitOptions{URL: serveHTTP(t, repo).URL, CacheDir: t.TempDir()}
		git := follow(t, options)
		next(t, git)
		testbed.Check(t, os.RemoveAll(options.CacheDir))
		repo.Write("b.yaml", "two")
		repo.Commit("Second")
		testbed.Equal(t, snapshot(t, next(t, git).FS), map[string]string{".": "/", "a.yaml": "one", "b.yaml": "two"})
	})
}

func TestALostObjectIsNotADeletedFile(t *testing.T) {
	repo := oneFileRepo(t)
	blob := repo.Git("rev-parse", "HEAD:a.yaml")
	repo.Remove(filepath.Join(".git/objects", blob[:2], blob[2:]))
	_, err := fs.ReadFile(next(t, follow(t, GitOptions{URL: repo.Dir})).FS, "a.yaml")
	failsWith(t, err, "cannot read Git object")
	testbed.Equal(t, errors.Is(err, fs.ErrNotExist), false)
}

func TestStatDoesNotLoadAFile(t *testing.T) {
	const size = 16 << 20
	repo := testbed.NewRepo(t)
	repo.Write("big", strings.Repeat("x", size))
	repo.Commit("Big")
	for _, prepare := range []string{"status", "gc"} {
		repo.Git(prepare)
		files := next(t, follow(t, GitOptions{URL: repo.Dir})).FS
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		info, err := fs.Stat(files, "big")
		runtime.ReadMemStats(&after)
		testbed.Check(t, err)
		testbed.Equal(t, info.Size(), size)
		testbed.Equal(t, after.TotalAlloc-before.TotalAlloc < size/8, true)
		testbed.Equal(t, len(read(t, files, "big")), size)
	}
}
