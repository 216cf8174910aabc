// Package untar unpacks an archive that comes from a sandbox, and may be made to do harm.
package untar

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

const (
	maxEntries   = 100_000
	maxPathBytes = 1024
)

// Result says what was unpacked.
type Result struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Skipped names the links that lead elsewhere, and whatever is neither a file nor a directory.
	Skipped []string `json:"skipped,omitempty"`
}

// Into unpacks top, and what is below it, into an empty directory. No link that it makes leads out of top.
func Into(dir, top string, archive io.Reader, maxBytes int64) (Result, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	u := unpacker{root: root, top: top, maxBytes: maxBytes, dirs: map[string]bool{}}
	// Headers count too, since a reader would follow a chain of them for ever.
	reader := tar.NewReader(io.LimitReader(archive, maxBytes+maxEntries*4*maxPathBytes))
	for entries := 0; ; entries++ {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF) && entries > 0:
			return u.Result, nil
		case err != nil:
			return u.Result, fmt.Errorf("the copy was cut short, and the task's log may say why: %w", err)
		case entries == maxEntries:
			return u.Result, fmt.Errorf("it has more than %d entries; copy a part, or have the task pack it", maxEntries)
		}
		if err := u.add(header, reader); err != nil {
			return u.Result, err
		}
	}
}

type unpacker struct {
	Result
	root     *os.Root
	top      string
	maxBytes int64
	// dirs are the real directories made so far. Each entry goes straight into one, so none is written through a link.
	dirs map[string]bool
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	name := header.Name
	if len(name) > maxPathBytes || !fs.ValidPath(name) || name != u.top && !u.dirs[path.Dir(name)] {
		return fmt.Errorf("it has the path %.100q, which is too long or out of place", name)
	}
	switch {
	case header.Typeflag == tar.TypeDir:
		u.dirs[name] = true
		return u.root.Mkdir(name, 0o755)
	case header.Typeflag == tar.TypeReg:
		return u.addFile(header, content)
	case header.Typeflag == tar.TypeSymlink && staysInside(name, header.Linkname):
		return u.root.Symlink(header.Linkname, name)
	}
	u.Skipped = append(u.Skipped, strings.TrimPrefix(name, u.top+"/"))
	return nil
}

func (u *unpacker) addFile(header *tar.Header, content io.Reader) error {
	if header.Size > u.maxBytes-u.Bytes {
		return fmt.Errorf("it is larger than %s; copy a part, or raise --max-size", humanize.IBytes(uint64(u.maxBytes)))
	}
	mode := fs.FileMode(0o644)
	if header.Mode&0o100 != 0 {
		mode = 0o755
	}
	file, err := u.root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	written, err := io.Copy(file, content)
	u.Files, u.Bytes = u.Files+1, u.Bytes+written
	return errors.Join(err, file.Close())
}

// staysInside allows ".." only at the start of a target, where it climbs real directories. After
// a name, which may be a link, it could lead anywhere.
func staysInside(name, target string) bool {
	depth, parts := strings.Count(name, "/")-1, strings.Split(target, "/")
	for len(parts) > 0 && parts[0] == ".." {
		depth, parts = depth-1, parts[1:]
	}
	return depth >= 0 && target != "" && len(target) <= maxPathBytes && !path.IsAbs(target) && !slices.Contains(parts, "..")
}
