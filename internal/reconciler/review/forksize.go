package review

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

// maxForkBytes bounds the YAML that a stranger can have parsed in the loop's process. Parsed,
// it can take a hundred times its size.
const maxForkBytes = 4 << 20

var errLargeFork = fmt.Errorf("the manifests that a fork edits may have %d MiB in all; push it to a branch of this repository", maxForkBytes>>20)

// editedBytes is the size of the fleet's manifests that differ from the base's. It leaves what
// cannot be read for the loader to report.
func editedBytes(base, merged source.Revision, fleetPath string) (total int64) {
	root, _, err := manifest.FindRootFS(merged.FS, fleetPath)
	if err != nil {
		return 0
	}
	since := merged.Since(base)
	tops := []string{root}
	// A fleet that has moved, or has been replaced with a directory above it, is new as a whole.
	if baseRoot, _, _ := manifest.FindRootFS(base.FS, fleetPath); !since.Whole && baseRoot == root &&
		!slices.ContainsFunc(since.Changed, func(name string) bool { return manifest.Within(root, name) }) {
		tops = slices.DeleteFunc(since.Changed, func(name string) bool { return !manifest.Within(name, root) })
	}
	for _, top := range tops {
		_ = fs.WalkDir(merged.FS, top, func(name string, _ fs.DirEntry, _ error) error {
			if manifest.IsYAML(name) {
				// Stat follows a link.
				if info, err := fs.Stat(merged.FS, name); err == nil {
					total += info.Size()
				}
			}
			if total > maxForkBytes {
				return fs.SkipAll
			}
			return nil
		})
	}
	return total
}

const (
	// forkAllowance is what a fork's manifests may expand to. It is on top of twice the base's
	// cost, since an edit of axsync.yaml has every file read again.
	forkAllowance = 48 << 20
	forkTimeout   = 30 * time.Second
)

var errExpandingFork = errors.New("its manifests expand to more than a fork's may; push it to a branch of this repository")

// loadWithinAllowance follows the load of the base.
func (b *comparer) loadWithinAllowance(merged source.Revision) (*sync.Loaded, error) {
	allowance := b.options.Allowance
	if allowance == nil {
		return b.load(merged)
	}
	b.baseCost = max(b.baseCost, allowance.Spent())
	allowance.Reset(forkAllowance+2*b.baseCost, forkTimeout)
	defer allowance.Reset(0, 0)
	loaded, err := b.load(merged)
	if allowance.IsSpent() {
		b.desired, b.base = nil, nil
		return nil, errExpandingFork
	}
	return loaded, err
}
