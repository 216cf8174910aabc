package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/trust"
	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
)

// storePaths are where systems keep the authorities that they trust.
var storePaths = []string{
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ca-certificates", "/etc/pki/ca-trust",
	"/etc/pki/java", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/var/lib/ca-certificates",
}

// copyStores puts the host's trust stores below dir and adds bundle to them, since a task
// cannot write the host's own. It returns the mounts that show them.
func copyStores(dir string, bundle []byte) (mounts []inside.Mount, err error) {
	if err := errors.Join(filetree.Remove(dir), os.Mkdir(dir, 0o755)); err != nil {
		return nil, err
	}
	wanted := slices.Concat(storePaths, trust.JavaStores("/", ""))
	for _, path := range wanted {
		if _, err := os.Lstat(filepath.Join(dir, path)); err == nil {
			continue // it came with a directory above it
		}
		if err := copyPublic(path, dir); err != nil {
			return nil, err
		}
		mounts = append(mounts, inside.Mount{Path: path, HostDir: filepath.Join(dir, path)})
	}
	err = trust.Install(dir, bundle, "")
	for _, path := range trust.PolicyDirs {
		mounts = append(mounts, inside.Mount{Path: path, HostDir: filepath.Join(dir, path)})
	}
	return mounts, errors.Join(err, giveToTasks(dir))
}

// copyPublic takes only what every user may read: some systems keep keys beside their certificates.
func copyPublic(source, dir string) error {
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			return nil
		case err != nil:
			return err
		case info.Mode()&0o004 == 0 && info.IsDir():
			return fs.SkipDir
		case info.Mode()&0o004 == 0 || info.IsDir():
			return nil
		}
		target := filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if link, err := os.Readlink(path); err == nil {
			return os.Symlink(link, target)
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(target, content, 0o644)
	})
}
