package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/cliconfig"
	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/agentcli"
)

const (
	// ToolsDir is npm's prefix, in the store, for a CLI that the task did not bring.
	ToolsDir  = "tools"
	skillFile = "SKILL.md"
)

// configureCLIs runs at every boot, since a home directory is seldom durable.
func (j *Job) configureCLIs() error {
	before := j.progress.Wanted
	now := cliconfig.Wanted{Model: j.Spec.Model, Servers: cliconfig.Servers(j.Assignment, j.Env)}
	for _, cli := range agentcli.All {
		hasModel := cli.ModelOf(before.Model).Name != "" || cli.ModelOf(now.Model).Name != ""
		if !hasModel && len(before.Servers)+len(now.Servers) == 0 && !j.has(cli.Command[0]) {
			continue
		}
		file := filepath.Join(j.Root, cli.SettingsFile.In(j.Env))
		if err := cliconfig.Merge(cli, file, before, now); err != nil {
			j.OnClientLeft(cli.Title, err)
		}
		j.Store.Exclude(file)
		for name, content := range cli.SystemFiles {
			if file := filepath.Join(j.Root, name); !exists(file) && os.MkdirAll(filepath.Dir(file), 0o755) == nil {
				_ = os.WriteFile(file, []byte(content), 0o644) // on a cluster, /etc may be another user's
			}
		}
	}
	if reflect.DeepEqual(before, now) {
		return nil
	}
	j.progress.Wanted = now
	return j.save()
}

func (j *Job) has(program string) bool {
	_, err := process.Command{Args: []string{program}, Env: j.Env}.Program()
	return err == nil
}

// linkSkills shows each skill in the folder where each CLI looks. A skill of the same name
// that is there already wins.
func (j *Job) linkSkills() error {
	var skills []string
	for _, binding := range j.Spec.Workspaces {
		dir := filepath.Join(j.Root, cmp.Or(SkillsDir(binding), path.Join(binding.Path, launch.DefaultSkillsPath)))
		entries, _ := os.ReadDir(dir) // most Workspaces have none
		for _, entry := range entries {
			if skill := filepath.Join(dir, entry.Name()); exists(filepath.Join(skill, skillFile)) {
				skills = append(skills, skill)
			}
		}
	}
	for _, cli := range agentcli.All {
		dir := filepath.Join(j.Root, cli.SkillsDir.In(j.Env))
		for _, skill := range skills {
			link := filepath.Join(dir, filepath.Base(skill))
			if isDir(link) {
				continue
			}
			_ = os.Remove(link) // an earlier boot's, whose skill has moved
			if err := errors.Join(os.MkdirAll(dir, 0o755), os.Symlink(skill, link)); err != nil {
				j.OnClientLeft(cli.Title, err)
				break
			}
		}
	}
	return nil
}

// installCLI gets the CLI that agent.use names, unless the task has it.
func (j *Job) installCLI(ctx context.Context) error {
	cli, isUsed := agentcli.Named(j.Spec.Agent.Use)
	if !isUsed || j.has(cli.Command[0]) {
		return nil
	}
	install := commandStep{step: step{name: "installing " + cli.Title}}
	if !j.has("npm") {
		return install.failed(fmt.Errorf("the task's PATH has neither %s nor npm; give the task an image with one of them, such as node:22", cli.Command[0]))
	}
	// npm links the program before it has finished, so it gets a directory that is not on the PATH.
	tools, partial := j.Store.Path(ToolsDir), j.Store.Path(ToolsDir+".partial")
	cache := filepath.Join(partial, "cache")
	if err := filetree.Remove(partial); err != nil {
		return install.failed(err)
	}
	err := j.runProgram(ctx, install.name, process.Command{
		Args: []string{
			"npm", "install", "--global", "--prefix", partial, "--cache", cache, "--no-audit", "--no-fund", "--no-update-notifier",
			"--allow-scripts=" + cli.Package[:strings.LastIndex(cli.Package, "@")], cli.Package,
		},
		Dir: j.Store.Path(""), Env: j.Env,
	})
	if err != nil {
		return install.failed(fmt.Errorf("npm needs its registry, such as registry.npmjs.org, in the task's Gateway: %w", err))
	}
	if err := cmp.Or(filetree.Remove(cache), filetree.Remove(tools), j.Store.Flush(), os.Rename(partial, tools)); err != nil {
		return install.failed(err)
	}
	return nil
}
