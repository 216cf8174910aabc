package setup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/clone"
	"github.com/axsync/axsync/launch"
)

// skillStagingDir, in the store, is emptied before each use.
const skillStagingDir = "skills.tmp"

// skillStep installs one folder of a repository at a commit.
type skillStep struct {
	step
	repo launch.Repo
	dir  string
}

func (s skillStep) source() string { return digest(s.repo.Ref, s.dir) }

type skillRecord struct {
	// Source names what is installed.
	Source string `json:"source,omitempty"`
	// Trees are the digests of what set-up put there, or was about to.
	Trees []string `json:"trees"`
}

func (j *Job) installSkills(ctx context.Context, skills []skillStep) error {
	wanted := map[string]skillStep{}
	for _, skill := range skills {
		if earlier, taken := wanted[skill.path]; taken && earlier.source() != skill.source() {
			return skill.failed(errors.New("another registry gives a skill with the same folder name"))
		}
		wanted[skill.path] = skill
	}
	var due []skillStep
	for _, place := range slices.Sorted(maps.Keys(wanted)) {
		switch skill := wanted[place]; {
		case j.progress.Skills[place].Source == skill.source():
		case j.isUntouched(place):
			due = append(due, skill)
		default:
			j.OnKept(skill.name, place)
		}
	}
	if err := j.removeSkills(wanted); err != nil {
		return err
	}
	return j.replaceSkills(ctx, due)
}

// isUntouched reports whether a skill's folder holds nothing of the agent's or of a checkout's.
func (j *Job) isUntouched(place string) bool {
	if !exists(j.stored(place)) {
		return true
	}
	tree, err := treeDigest(j.stored(place))
	return err == nil && slices.Contains(j.progress.Skills[place].Trees, tree)
}

func (j *Job) removeSkills(wanted map[string]skillStep) error {
	before := len(j.progress.Skills)
	for place := range j.progress.Skills {
		if _, stays := wanted[place]; stays {
			continue
		}
		if !j.isUntouched(place) {
			j.OnKept("a skill that is no longer chosen", place)
			continue
		}
		if err := j.dropSkill(place); err != nil {
			return &StepError{"removing a skill", err}
		}
		delete(j.progress.Skills, place)
	}
	if len(j.progress.Skills) == before {
		return nil
	}
	return j.mark()
}

// dropSkill renames first, since half a folder would pass for the agent's edit.
func (j *Job) dropSkill(place string) error {
	dropped := j.Store.Path("skill.dropped")
	if err := filetree.Remove(dropped); err != nil || !exists(j.stored(place)) {
		return err
	}
	return errors.Join(os.Rename(j.stored(place), dropped), filetree.Remove(dropped))
}

func (j *Job) replaceSkills(ctx context.Context, skills []skillStep) error {
	if len(skills) == 0 {
		return nil
	}
	staging := j.Store.Path(skillStagingDir)
	if err := filetree.Remove(staging); err != nil {
		return err
	}
	defer func() { _ = filetree.Remove(staging) }()
	staged := func(skill skillStep) string { return filepath.Join(staging, digest(skill.path)) }
	trees := map[string]string{}
	for _, skill := range skills {
		tree, err := j.stageSkill(ctx, skill, staged(skill))
		if err != nil {
			return skill.failed(err)
		}
		trees[skill.path] = tree
		j.progress.Skills[skill.path] = skillRecord{Trees: append(j.progress.Skills[skill.path].Trees, tree)}
	}
	if err := j.mark(); err != nil {
		return err
	}
	for _, skill := range skills {
		target := j.stored(skill.path)
		if err := errors.Join(j.dropSkill(skill.path), os.MkdirAll(filepath.Dir(target), 0o755)); err != nil {
			return skill.failed(err)
		}
		if err := os.Rename(staged(skill), target); err != nil {
			return skill.failed(err)
		}
		j.Store.Exclude(target)
		j.progress.Skills[skill.path] = skillRecord{skill.source(), []string{trees[skill.path]}}
	}
	return j.mark()
}

func (j *Job) stageSkill(ctx context.Context, skill skillStep, to string) (tree string, err error) {
	checkout := filepath.Join(filepath.Dir(to), digest(skill.repo.URL, skill.repo.Ref))
	if !isDir(checkout) {
		j.OnStep(skill.name)
		if err := clone.Into(ctx, checkout, skill.repo, j.TrustBundle()); err != nil {
			return "", err
		}
	}
	if err := os.Mkdir(to, 0o755); err != nil {
		return "", err
	}
	if err := copyMissing(filepath.Join(checkout, skill.dir), to, to+".tmp"); err != nil {
		return "", err
	}
	return treeDigest(to)
}

// treeDigest covers names, kinds, contents and link targets.
func treeDigest(root string) (string, error) {
	sum := sha256.New()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target, _ := os.Readlink(path)
		fmt.Fprintf(sum, "%q %s %q\n", path[len(root):], entry.Type(), target)
		if !entry.Type().IsRegular() {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = io.Copy(sum, file)
		return errors.Join(err, file.Close())
	})
	return launch.Digest(sum.Sum(nil)), err
}
