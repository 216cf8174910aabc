package image

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/dustin/go-humanize"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxBytes   = 32 << 30
	maxEntries = 2_000_000
	// maxPaddingBytes bounds what may follow the end of a layer's archive.
	maxPaddingBytes = 16 << 20

	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// budget is an amount of unpacked data, summed over an image's layers.
type budget struct{ bytes, entries int64 }

// unpacker lays layers over each other in root. It keeps no owner, set-id bit, extended
// attribute or device, and leaves everything readable and writable by the one owner, who
// stands in for the image's root.
type unpacker struct {
	root        *os.Root
	limit, used budget
	// fresh holds what the current layer wrote, and its parents. Whiteouts spare these.
	fresh map[string]bool
}

func (u *unpacker) apply(layer v1.Layer) error {
	stream, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer stream.Close()
	u.fresh = map[string]bool{}
	archive := tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return drain(stream)
		}
		if err != nil {
			return err
		}
		if err := u.charge(header); err != nil {
			return err
		}
		if err := u.add(header, archive); err != nil {
			return fmt.Errorf("%q: %w", header.Name, err)
		}
	}
}

// drain reads to the end of a layer, where its digest is checked.
func drain(stream io.Reader) error {
	n, err := io.Copy(io.Discard, io.LimitReader(stream, maxPaddingBytes))
	if n == maxPaddingBytes {
		return errors.New("too much data follows the archive")
	}
	return err
}

func (u *unpacker) charge(header *tar.Header) error {
	if header.Size > u.limit.bytes-u.used.bytes || u.used.entries == u.limit.entries {
		return fmt.Errorf("the image is over the limit of %s or %d files", humanize.IBytes(uint64(u.limit.bytes)), u.limit.entries)
	}
	u.used.bytes += max(header.Size, 0)
	u.used.entries++
	return nil
}

// locate follows the links among a name's parents as a task would, with the image as the root.
func (u *unpacker) locate(name string) (string, error) {
	parent, base := path.Split(path.Clean("/" + name))
	resolved, err := securejoin.SecureJoin(u.root.Name(), parent)
	if err != nil {
		return "", err
	}
	return filepath.Rel(u.root.Name(), filepath.Join(resolved, base))
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name, err := u.locate(header.Name)
	if err != nil || name == "." {
		return err
	}
	parent, base := path.Dir(name), path.Base(name)
	if err := u.root.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	for dir := name; dir != "." && !u.fresh[dir]; dir = path.Dir(dir) {
		u.fresh[dir] = true
	}
	if base == opaqueWhiteout {
		return u.hideChildren(parent)
	}
	if hidden, found := strings.CutPrefix(base, whiteoutPrefix); found {
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("the whiteout names no file")
		}
		return u.hide(path.Join(parent, hidden))
	}
	return u.create(name, header, content)
}

// hide removes what earlier layers put at name.
func (u *unpacker) hide(name string) error {
	if !u.fresh[name] {
		return u.root.RemoveAll(name)
	}
	if !u.isDir(name) {
		return nil
	}
	return u.hideChildren(name)
}

func (u *unpacker) hideChildren(dir string) error {
	children, err := fs.ReadDir(u.root.FS(), dir)
	for _, child := range children {
		err = errors.Join(err, u.hide(path.Join(dir, child.Name())))
	}
	return err
}

func (u *unpacker) isDir(name string) bool {
	info, err := u.root.Lstat(name)
	return err == nil && info.IsDir()
}

func (u *unpacker) create(name string, header *tar.Header, content io.Reader) error {
	if header.Typeflag != tar.TypeDir || !u.isDir(name) {
		if err := u.root.RemoveAll(name); err != nil {
			return err
		}
	}
	mode := header.FileInfo().Mode() & (fs.ModePerm | fs.ModeSticky)
	switch header.Typeflag {
	case tar.TypeDir:
		return errors.Join(u.root.MkdirAll(name, 0o700), u.root.Chmod(name, mode|0o700))
	case tar.TypeSymlink:
		return u.root.Symlink(header.Linkname, name)
	case tar.TypeLink:
		target, err := u.locate(header.Linkname)
		if err != nil {
			return err
		}
		return u.root.Link(target, name)
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(mode|0o600), file.Close(), u.root.Chtimes(name, header.ModTime, header.ModTime))
	}
	return nil
}
