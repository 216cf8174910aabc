package source

import (
	"cmp"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	maxSmallPacks = 32
	smallPackSize = 16 << 20 // merging holds objects in memory, so larger packs are left alone
)

func (c *gitCache) packDir() string { return filepath.Join(c.dir, "objects", "pack") }

// packs lists the pack files, oldest first.
func (c *gitCache) packs() ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(c.packDir())
	if err != nil {
		return nil, err
	}
	var packs []fs.FileInfo
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".pack" {
			info, err := entry.Info()
			if err != nil {
				return nil, err
			}
			packs = append(packs, info)
		}
	}
	slices.SortFunc(packs, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return packs, nil
}

// verifyPacks checks each pack against the checksum in its name, and that no index has lost its pack.
func (c *gitCache) verifyPacks() error {
	entries, err := os.ReadDir(c.packDir())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name, isIndex := strings.CutSuffix(entry.Name(), ".idx"); isIndex {
			err = errors.Join(err, verifyPack(filepath.Join(c.packDir(), name+".pack")))
		}
	}
	return err
}

func verifyPack(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	sum := sha1.New()
	if _, err := io.CopyN(sum, file, info.Size()-sha1.Size); err != nil {
		return err
	}
	if info.Name() != fmt.Sprintf("pack-%x.pack", sum.Sum(nil)) {
		return fmt.Errorf("%s is corrupt", path)
	}
	return nil
}

// packsToMerge picks the smallest packs, and each further one that they outweigh, so an object is
// rewritten only a logarithmic number of times. The first clone keeps its deltas.
func packsToMerge(packs []fs.FileInfo) []fs.FileInfo {
	if len(packs) <= maxSmallPacks {
		return nil
	}
	small := slices.DeleteFunc(packs[1:], func(pack fs.FileInfo) bool { return pack.Size() > smallPackSize })
	if len(small) < maxSmallPacks {
		return nil
	}
	slices.SortFunc(small, func(a, b fs.FileInfo) int { return cmp.Compare(a.Size(), b.Size()) })
	var total int64
	for i, pack := range small {
		if i >= 2 && (total > smallPackSize || i >= maxSmallPacks/2 && pack.Size() > total) {
			return small[:i]
		}
		total += pack.Size()
	}
	return small
}

func (c *gitCache) mergePacks() error {
	packs, err := c.packs()
	packs = packsToMerge(packs)
	if len(packs) == 0 {
		return err
	}
	objects := map[plumbing.Hash]bool{}
	for _, pack := range packs {
		if err := listObjects(c.indexOf(pack), objects); err != nil {
			return err
		}
	}
	return c.store.with(func(storage *filesystem.Storage) error {
		writer, err := storage.PackfileWriter()
		if err != nil {
			return err
		}
		const noDeltas = 0
		checksum, err := packfile.NewEncoder(writer, storage, false).Encode(slices.Collect(maps.Keys(objects)), noDeltas)
		if err := errors.Join(err, writer.Close(), c.store.closeLocked()); err != nil {
			return err
		}
		for _, pack := range packs {
			if pack.Name() != fmt.Sprintf("pack-%s.pack", checksum) {
				err = errors.Join(err, os.Remove(filepath.Join(c.packDir(), pack.Name())), os.Remove(c.indexOf(pack)))
			}
		}
		return err
	})
}

func (c *gitCache) indexOf(pack fs.FileInfo) string {
	return filepath.Join(c.packDir(), strings.TrimSuffix(pack.Name(), ".pack")+".idx")
}

func listObjects(indexPath string, objects map[plumbing.Hash]bool) error {
	file, err := os.Open(indexPath)
	if err != nil {
		return err
	}
	defer file.Close()
	index := idxfile.NewMemoryIndex()
	if err := idxfile.NewDecoder(file).Decode(index); err != nil {
		return err
	}
	for _, names := range index.Names {
		for name := range slices.Chunk(names, len(plumbing.ZeroHash)) {
			objects[plumbing.Hash(name)] = true
		}
	}
	return nil
}
