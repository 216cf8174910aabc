package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

const downloadPattern = "tmp_*"

// addPack stores a fetched pack. Readers wait only while it is being moved into place.
// It stands in for go-git's writer, whose indexing nothing can interrupt.
func (c *gitCache) addPack(ctx context.Context, pack io.Reader) error {
	file, err := os.CreateTemp(c.packDir(), downloadPattern)
	if err != nil {
		c.store.damaged.Store(true)
		return err
	}
	defer c.removeDownloads()
	defer file.Close()
	if _, err := io.Copy(file, pack); err != nil {
		return err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	index := new(idxfile.Writer)
	parser, err := packfile.NewParser(packfile.NewScanner(interruptible{file, ctx.Err}), index)
	if err != nil {
		return err
	}
	checksum, err := parser.Parse()
	if err != nil {
		return err
	}
	if err := c.install(file.Name(), checksum, index); err != nil {
		c.store.damaged.Store(true)
		return fmt.Errorf("writing to the Git cache: %w", err)
	}
	if err := c.mergePacks(); err != nil {
		c.store.damaged.Store(true)
		return fmt.Errorf("merging packs in the Git cache: %w", err)
	}
	return nil
}

// interruptible is a file that cannot be read once check fails.
type interruptible struct {
	io.ReadSeeker
	check func() error
}

func (f interruptible) Read(buffer []byte) (int, error) {
	if err := f.check(); err != nil {
		return 0, err
	}
	return f.ReadSeeker.Read(buffer)
}

func (c *gitCache) install(download string, checksum plumbing.Hash, index *idxfile.Writer) error {
	if err := writeIndex(download+".idx", index); err != nil {
		return err
	}
	name := filepath.Join(c.packDir(), "pack-"+checksum.String())
	return c.store.with(func(storage *filesystem.Storage) error {
		// A writer that stays empty makes go-git list the packs again, and hands it the new index
		// without a reload of all the others.
		writer, err := storage.PackfileWriter()
		if err != nil {
			return err
		}
		err = errors.Join(os.Rename(download+".idx", name+".idx"), os.Rename(download, name+".pack"))
		if err == nil {
			writer.(*dotgit.PackWriter).Notify(checksum, index)
		}
		return errors.Join(err, writer.Close())
	})
}

func writeIndex(path string, writer *idxfile.Writer) error {
	index, err := writer.Index()
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	_, err = idxfile.NewEncoder(buffered).Encode(index)
	return errors.Join(err, buffered.Flush(), file.Close())
}

// removeDownloads deletes what broken fetches left behind.
func (c *gitCache) removeDownloads() {
	names, _ := fs.Glob(os.DirFS(c.packDir()), downloadPattern) // the pattern is valid
	for _, name := range names {
		_ = os.Remove(filepath.Join(c.packDir(), name)) // tried again after the next fetch
	}
}
