package source

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/axsync/axsync/manifest"
)

// checkout is one look at what Git makes of a directory and all below it.
type checkout struct {
	// root is free of links.
	root    string
	folders sync.Map // from a path below root to its *folder
	answers *answers
}

// folder is a directory as Git sees it.
type folder struct {
	tree *workTree
	// path is its place in tree.
	path  string
	rules pathRules
	// matched says that a rule ignores it, and so all in it that is not tracked.
	matched bool
	// foreign says that it lies in another repository's clone, which is no submodule.
	foreign bool
}

func newCheckout(root string, answers *answers) *checkout {
	c := &checkout{root: root, answers: answers}
	top := folderAround(root)
	// A fleet that Git ignores as a whole, such as generated output, is no part of that repository.
	if top.path != "." && (top.matched && !top.tracks(".") || top.ignores(manifest.ConfigFile, false) && exists(filepath.Join(root, manifest.ConfigFile))) {
		top = topFolder(plainTree(root))
	}
	c.folders.Store(".", top)
	return c
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func folderAround(dir string) *folder {
	var below []string
	for top := dir; ; top = filepath.Dir(top) {
		if tree := workTreeAt(top); tree != nil {
			found := topFolder(tree)
			for _, name := range slices.Backward(below) {
				found = found.child(name)
			}
			return found
		}
		if top == filepath.Dir(top) {
			return topFolder(plainTree(dir))
		}
		below = append(below, filepath.Base(top))
	}
}

func topFolder(tree *workTree) *folder {
	return (&folder{tree: tree, path: ".", rules: tree.rules}).withOwnRules()
}

func (f *folder) onDisk(name string) string { return filepath.Join(f.tree.top, f.path, name) }

func (f *folder) withOwnRules() *folder {
	f.rules = f.rules.withIgnoreFile(f.onDisk(".gitignore"), f.path).withAttributesFile(f.onDisk(".gitattributes"), f.path)
	return f
}

func (f *folder) child(name string) *folder {
	child := &folder{tree: f.tree, path: path.Join(f.path, name), rules: f.rules, matched: f.matches(name, true), foreign: f.foreign}
	nested := workTreeAt(f.onDisk(name))
	switch {
	case nested == nil || f.foreign:
	case f.isSubmodule(name), f.tree.head == nil && !child.matched:
		return topFolder(nested)
	default:
		child.foreign = !f.tracks(name)
	}
	return child.withOwnRules()
}

func (f *folder) matches(name string, isDir bool) bool {
	return f.matched || len(f.rules) > 0 && f.rules.valueOf(ignoredAttribute, path.Join(f.path, name), isDir) != ""
}

// tracks is also true when the index cannot be read, so that no file is passed over on a guess.
func (f *folder) tracks(name string) bool {
	index, err := f.tree.index()
	return err != nil || index.has(path.Join(f.path, name))
}

func (f *folder) ignores(name string, isDir bool) bool {
	return f.foreign || f.matches(name, isDir) && !f.tracks(name)
}

func (f *folder) isSubmodule(name string) bool {
	index, err := f.tree.index()
	return err == nil && !index.pins[path.Join(f.path, name)].IsZero()
}

func (c *checkout) folder(dir string) *folder {
	found, isKnown := c.folders.Load(dir)
	if !isKnown {
		found, _ = c.folders.LoadOrStore(dir, c.folder(path.Dir(dir)).child(path.Base(dir)))
	}
	return found.(*folder)
}

// ignores reports whether `git add --all` would leave a path out.
func (c *checkout) ignores(name string, isDir bool) bool {
	if name == "." {
		return false
	}
	parent, base := c.folder(path.Dir(name)), path.Base(name)
	isForeign := isDir && c.folder(name).foreign
	if !isForeign && !parent.foreign && !parent.matches(base, isDir) {
		return false
	}
	ignored := isForeign || parent.ignores(base, isDir)
	c.answers.note(question{name: name, isDir: isDir}, fmt.Sprint(ignored))
	return ignored
}

// submoduleProblem says why a directory that may be a submodule is not what a commit holds.
func (c *checkout) submoduleProblem(dir string) (problem error) {
	if dir == "." {
		return nil
	}
	parent, base := c.folder(path.Dir(dir)), path.Base(dir)
	index, err := parent.tree.index()
	if err != nil {
		return err
	}
	name := path.Join(parent.path, base)
	if pin := index.pins[name]; !pin.IsZero() && !index.isSkipped(name) {
		problem = checkPin(parent.onDisk(base), pin)
		c.answers.note(question{name: dir, isSubmodule: true}, fmt.Sprint(problem))
	}
	return problem
}

func (c *checkout) attribute(attribute, name string) string {
	parent := c.folder(path.Dir(name))
	if parent.tree.head == nil {
		return ""
	}
	rules := parent.rules
	if len(parent.tree.overrides) > 0 {
		rules = slices.Concat(rules, parent.tree.overrides)
	}
	return rules.valueOf(attribute, path.Join(parent.path, path.Base(name)), false)
}

// answers remembers what depended on Git's own files, which no watcher sees change. It may be nil.
type answers struct {
	mu    sync.Mutex
	rules pathRules
	given map[question]string
}

type question struct {
	name               string
	isDir, isSubmodule bool
}

func newAnswers(root string) *answers {
	return &answers{rules: newCheckout(root, nil).folder(".").rules, given: map[question]string{}}
}

func (a *answers) note(asked question, answer string) {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.given[asked] = cmp.Or(a.given[asked], answer)
	}
}

// hold reports whether a new look at the directory would give the same answers.
func (a *answers) hold(root string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := newCheckout(root, nil)
	for asked, answer := range a.given {
		switch {
		case !exists(filepath.Join(root, asked.name)):
			delete(a.given, asked)
		case asked.isSubmodule && answer != fmt.Sprint(now.submoduleProblem(asked.name)),
			!asked.isSubmodule && answer != fmt.Sprint(now.ignores(asked.name, asked.isDir)):
			return false
		}
	}
	return slices.Equal(a.rules, now.folder(".").rules)
}
