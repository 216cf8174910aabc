package registry

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
	"sigs.k8s.io/yaml"

	"github.com/axsync/axsync/internal/runner/clone"
	"github.com/axsync/axsync/launch"
)

const (
	skillFile           = "SKILL.md"
	maxFrontMatterBytes = 64 << 10
)

// findSkills fetches as a task will, so a repository that no task could clone fails in the plan.
func findSkills(ctx context.Context, from launch.Registry) (commit string, dirs []string, err error) {
	scratch, err := os.MkdirTemp("", "axsync-skills")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(scratch)
	dir := filepath.Join(scratch, "repository")
	hash, err := clone.Objects(ctx, dir, launch.Repo{URL: from.URL, Ref: cmp.Or(from.Ref, "HEAD"), Depth: 1})
	if err != nil {
		return "", nil, err
	}
	repository, err := git.PlainOpen(dir)
	if err != nil {
		return "", nil, err
	}
	tip, err := repository.CommitObject(hash)
	if err != nil {
		return "", nil, err
	}
	dirs, err = chooseSkills(tip, parseFilter(from.Query))
	return hash.String(), dirs, err
}

func chooseSkills(commit *object.Commit, wanted filter) ([]string, error) {
	files, err := commit.Files()
	if err != nil {
		return nil, err
	}
	var dirs []string
	byFolder := map[string]string{}
	err = files.ForEach(func(file *object.File) error {
		dir := path.Dir(file.Name)
		if path.Base(file.Name) != skillFile || dir == "." {
			return nil
		}
		skill, err := readSkill(file)
		if err != nil || !wanted.matches(skill) {
			return err
		}
		if other, taken := byFolder[path.Base(dir)]; taken {
			return fmt.Errorf("%q and %q would be installed in one folder; narrow the query", other, dir)
		}
		byFolder[path.Base(dir)], dirs = dir, append(dirs, dir)
		if len(dirs) > MaxMatches {
			return errTooMany
		}
		return nil
	})
	slices.Sort(dirs)
	return dirs, err
}

// readSkill knows a skill with no readable front matter by its folder alone.
func readSkill(file *object.File) (entry, error) {
	reader, err := file.Reader()
	if err != nil {
		return entry{}, err
	}
	defer reader.Close()
	text, err := io.ReadAll(io.LimitReader(reader, maxFrontMatterBytes))
	var front struct {
		Name        string  `json:"name"`
		Description string  `json:"description"`
		Tags        tagList `json:"tags"`
		Metadata    struct {
			Tags tagList `json:"tags"`
		} `json:"metadata"`
	}
	if rest, opens := bytes.CutPrefix(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("---")); opens {
		matter, _, _ := bytes.Cut(rest, []byte("\n---"))
		_ = yaml.Unmarshal(matter, &front)
	}
	name := cmp.Or(front.Name, path.Base(path.Dir(file.Name)))
	return entry{name, front.Description, append(front.Tags, front.Metadata.Tags...)}, err
}
