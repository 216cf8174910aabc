package source

import (
	"slices"

	"github.com/axsync/axsync/manifest"
)

const maxTouchingWalk = 1000

// Touching lists the commits after since, along the first parents of tip, that change one of
// the files or any that holds a Settings document, which may grant by being deleted. Known is false when that line does not lead to since.
func (r *Repository) Touching(since, tip string, files []string) (commits []string, known bool, err error) {
	later, err := r.At(tip)
	for range maxTouchingWalk {
		if err != nil || later.Commit == since {
			return commits, err == nil, err
		}
		earlier, noParent := r.At(later.Commit + "^1")
		if noParent != nil {
			return nil, false, nil //nolint:nilerr // The history ends before since.
		}
		step := later.Since(earlier)
		if step.Whole || slices.ContainsFunc(step.Changed, func(changed string) bool {
			return slices.ContainsFunc(files, func(file string) bool { return manifest.Within(file, changed) }) ||
				manifest.MayHoldSettings(earlier.FS, changed) || manifest.MayHoldSettings(later.FS, changed)
		}) {
			commits = append(commits, later.Commit)
		}
		later = earlier
	}
	return nil, false, nil
}
