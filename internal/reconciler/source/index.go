package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	lru "github.com/hashicorp/golang-lru/v2"
)

// tracked is what a work tree's index says of its paths.
type tracked struct {
	// children leads from each directory to the names in it.
	children map[string]map[string]bool
	pins     map[string]plumbing.Hash
	// skipped holds the files and directories that a sparse checkout leaves off the disk, and
	// aboveSkipped the directories that lead to them.
	skipped, aboveSkipped map[string]bool
}

func (t *tracked) has(name string) bool {
	return t.children[path.Dir(name)][path.Base(name)] || t.isSkipped(name)
}

func (t *tracked) isSkipped(name string) bool {
	for ; len(t.skipped) > 0 && name != "."; name = path.Dir(name) {
		if t.skipped[name] {
			return true
		}
	}
	return false
}

func (t *tracked) add(entry *index.Entry) {
	name := strings.TrimSuffix(entry.Name, "/") // a sparse index has entries for directories
	if !fs.ValidPath(name) {
		return // a split index has entries with no name
	}
	if entry.Mode == filemode.Submodule {
		t.pins[name] = entry.Hash
	}
	if entry.SkipWorktree {
		t.skipped[name] = true
		for dir := path.Dir(name); !t.aboveSkipped[dir]; dir = path.Dir(dir) {
			t.aboveSkipped[dir] = true
		}
	}
	for isNew := true; isNew && name != "."; name = path.Dir(name) {
		dir := path.Dir(name)
		isNew = t.children[dir] == nil
		if isNew {
			t.children[dir] = map[string]bool{}
		}
		t.children[dir][path.Base(name)] = true
	}
}

type cachedIndex struct {
	*tracked
	file fs.FileInfo
}

// indexes spares a watched directory from decoding its index at every change of a file.
var indexes, _ = lru.New[string, cachedIndex](16) // fails only for a size below one

func readIndex(gitDir string) (*tracked, error) {
	name := filepath.Join(gitDir, "index")
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return &tracked{}, nil
	} else if err != nil {
		return nil, err
	}
	if cached, found := indexes.Get(name); found && os.SameFile(cached.file, info) &&
		cached.file.ModTime().Equal(info.ModTime()) && cached.file.Size() == info.Size() {
		return cached.tracked, nil
	}
	result := &tracked{map[string]map[string]bool{}, map[string]plumbing.Hash{}, map[string]bool{}, map[string]bool{}}
	entries, err := decodeIndex(name)
	if errors.Is(err, index.ErrUnknownExtension) {
		// A split index keeps most entries in a shared file. A sparse index has none, and is whole.
		var shared []*index.Entry
		shared, err = decodeSharedIndex(gitDir)
		entries = append(shared, entries...)
	}
	if err != nil {
		return nil, fmt.Errorf("the Git index %s cannot be read: %s", name, err.Error())
	}
	for _, entry := range entries {
		result.add(entry)
	}
	indexes.Add(name, cachedIndex{result, info})
	return result, nil
}

// decodeIndex returns the entries also when an extension after them is not known.
func decodeIndex(name string) ([]*index.Entry, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var decoded index.Index
	err = index.NewDecoder(file).Decode(&decoded)
	if errors.Is(err, index.ErrInvalidChecksum) {
		err = nil // index.skipHash leaves it out
	}
	return decoded.Entries, err
}

// decodeSharedIndex reads the shared file whose name the index holds.
func decodeSharedIndex(gitDir string) ([]*index.Entry, error) {
	content, err := os.ReadFile(filepath.Join(gitDir, "index"))
	names, _ := fs.Glob(os.DirFS(gitDir), "sharedindex.*") // the pattern is valid
	for _, name := range names {
		if hash := plumbing.NewHash(strings.TrimPrefix(name, "sharedindex.")); bytes.Contains(content, hash[:]) {
			return decodeIndex(filepath.Join(gitDir, name))
		}
	}
	return nil, err
}

// maySkipFiles reports whether the index is of a version that can leave a file off the disk.
func maySkipFiles(gitDir string) bool {
	file, err := os.Open(filepath.Join(gitDir, "index"))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	var header [8]byte
	_, err = io.ReadFull(file, header[:])
	return err != nil || binary.BigEndian.Uint32(header[4:]) > 2
}
