package source

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
)

// team edits a real repository at random, and knows which tasks it meant to remove.
type team struct {
	*testbed.Repo
	t      *testing.T
	random *rand.Rand
	names  int
	// places leads from each task that the team wants to the file that it last wrote it in.
	places  map[string]string
	modules *testbed.Repo
	url     string
}

func (m *team) newName(prefix string) string {
	m.names++
	return fmt.Sprint(prefix, m.names)
}

func (m *team) newPlace() string {
	return path.Join([]string{"a", "b", "c/deep"}[m.random.IntN(3)], m.newName("f")+[]string{".yaml", ".YML"}[m.random.IntN(2)])
}

func (m *team) move(from, to string) {
	testbed.Check(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.Dir, to)), 0o755))
	testbed.Check(m.t, os.Rename(filepath.Join(m.Dir, from), filepath.Join(m.Dir, to)))
}

// edit makes a change that is meant.
func (m *team) edit(task string) {
	switch file := m.places[task]; m.random.IntN(6) {
	case 0:
		m.Remove(file)
		delete(m.places, task)
	case 1:
		m.Write(file, "# retired\n")
		delete(m.places, task)
	case 2:
		m.places[task] = m.newPlace()
		m.move(file, m.places[task])
	case 3:
		m.Write("node_modules/"+m.newName("x")+"/broken.yaml", "{{{")
		link(m.t, m.Dir, "bin/"+m.newName("python"), "/usr/bin/python3")
	}
	added := m.newName("t")
	m.places[added] = m.newPlace()
	m.Write(m.places[added], taskText(added))
}

// mishaps are done to a task's file by someone who means to keep the task.
var mishaps = []func(m *team, file string){
	func(m *team, file string) {
		m.Write(file, "version https://git-lfs.github.com/spec/v1\noid sha256:1\nsize 1\n")
	},
	func(m *team, file string) { m.Write(file, "\x00GITCRYPT\x00\xff") },
	func(m *team, file string) { m.Write(file, "$ANSIBLE_VAULT;1.1;AES256\n00\n") },
	func(m *team, file string) { m.Write(file, strings.Repeat("\x00", 80)) },
	func(m *team, file string) { m.Write(file, "") },
	func(m *team, file string) {
		m.Write(file, "<<<<<<< HEAD\n"+read(m.t, os.DirFS(m.Dir), file)+"=======\n>>>>>>> b\n")
	},
	func(m *team, file string) {
		m.Write(file, strings.ReplaceAll(read(m.t, os.DirFS(m.Dir), file), " ", "\u00a0"))
	},
	func(m *team, file string) { m.move(file, file+".new") },
	func(m *team, file string) { m.move(file, m.newName("moved")+".ymal") },
	func(m *team, file string) { m.move(file, ".github/"+m.newName("moved")+".yaml") },
	func(m *team, file string) { m.Write(path.Dir(file)+"/axsync.yaml", "") },
	func(m *team, file string) { m.Write(path.Dir(file)+"/.gitignore", "*\n") },
	func(m *team, file string) {
		m.Remove(path.Dir(file))
		link(m.t, m.Dir, path.Dir(file), []string{"nowhere", "../../../outside", "/mnt/share"}[m.random.IntN(3)])
	},
	func(m *team, file string) {
		m.move(file, "node_modules/"+path.Base(file))
		link(m.t, m.Dir, file, strings.Repeat("../", strings.Count(file, "/"))+"node_modules/"+path.Base(file))
	},
	func(m *team, file string) {
		m.move(file, "node_modules/"+path.Base(file))
		m.Git("add", "--force", "node_modules/"+path.Base(file))
	},
	func(m *team, file string) {
		m.modules.Git("rm", "-r", "--quiet", "--ignore-unmatch", ".")
		m.modules.Write(path.Base(file), read(m.t, os.DirFS(m.Dir), file))
		m.modules.Commit("Move")
		m.Remove(file)
		m.Git("submodule", "add", m.url, m.newName("module"))
	},
}

// applied stands for the records: it leads from each running task to its file.
type applied map[string]string

// take retires what may be retired, and fails if that is a task which the team wants.
func (a applied) take(m *team, result manifest.Result) {
	if len(result.Errors) > 0 {
		return
	}
	for name, file := range a {
		if result.Fleet.Tasks.Get(taskKey(name)) == nil && result.Fleet.ProveAbsent(taskKey(name), file) == nil {
			if m.places[name] != "" {
				m.t.Fatalf("%s of %s would be retired, after:\n%s", name, file, m.Git("show", "--stat"))
			}
			delete(a, name)
		}
	}
	for _, task := range result.Fleet.Tasks.All() {
		a[task.Name] = task.File
	}
}

// outcome leaves out the wording of errors, in which a checkout may know more than a commit.
func outcome(result manifest.Result) string {
	var files []string
	for _, problem := range result.Errors {
		files = append(files, problem.File)
	}
	if files != nil {
		return fmt.Sprint("errors in ", slices.Compact(files))
	}
	return summary(result)
}

func TestACheckoutAndTheLoopAgreeAndRetireOnlyWhatWasRemoved(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &team{Repo: repoWithTask(t, "first"), t: t, random: rand.New(rand.NewPCG(seed, 7)), places: map[string]string{}, modules: repoWithTask(t, "none")}
			m.url = serveHTTP(t, m.modules).URL
			m.Write(".gitignore", "node_modules\n")
			m.Write("axsync.yaml", "fleet: random\n")
			m.places["first"] = "a/first.yaml"
			m.move("first.yaml", "a/first.yaml")
			git, loop := follow(t, GitOptions{URL: serveHTTP(t, m.Repo).URL}), reader{}
			sparse := testbed.NewRepo(t)
			sparse.Git("sparse-checkout", "set", "--cone", "a")
			byLoop, byLaptop, byAmnesiac := applied{}, applied{}, applied{}
			commit := func() string {
				commit := m.Commit("Edit")
				fromCommit, fromDisk := loop.poll(t, git), loadFS(openFS(t, m.Dir))
				testbed.Equal(t, outcome(fromDisk), outcome(fromCommit))
				if _, err := fs.Stat(os.DirFS(m.Dir), ".gitmodules"); err != nil {
					sparse.Git("fetch", "--quiet", m.Dir, "main")
					sparse.Git("reset", "--quiet", "--hard", commit)
					testbed.Equal(t, outcome(loadFS(openFS(t, sparse.Dir))), outcome(fromCommit))
				}
				byLoop.take(m, fromCommit)
				byLaptop.take(m, fromDisk)
				for name := range byAmnesiac {
					byAmnesiac[name] = ""
				}
				byAmnesiac.take(m, fromCommit)
				return commit
			}
			anyTask := func() string { return slices.Sorted(maps.Keys(m.places))[m.random.IntN(len(m.places))] }
			for _, mishap := range m.random.Perm(len(mishaps)) {
				m.edit(anyTask())
				good := commit()
				testbed.Equal(t, map[string]string(byLoop), m.places)
				testbed.Equal(t, map[string]string(byLaptop), m.places)

				file := m.places[anyTask()]
				mishaps[mishap](m, file)
				commit()
				m.Git("reset", "--quiet", "--hard", good)
				m.Git("clean", "-ffdx", "--quiet", "--exclude=node_modules/x*")
				m.Git("reset", "--quiet", "--hard", good)
			}
		})
	}
}
