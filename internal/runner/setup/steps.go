package setup

import (
	"fmt"
	"path"
	"strconv"

	"github.com/axsync/axsync/launch"
)

// step is one entry of a Workspace, and the absolute path that it works on.
type step struct {
	name   string
	path   string
	isFile bool
}

func (s step) place() string          { return s.path }
func (s step) failed(err error) error { return &StepError{s.name, err} }

type repoStep struct {
	step
	repo launch.Repo
}

type fileStep struct {
	step
	content string
}

type commandStep struct {
	step
	line string
	// key is set for a command. It goes by the text and not the index, so that adding a line repeats no other.
	key string
}

// stepList is the work of all bindings, by kind.
type stepList struct {
	bindings, skillFolders []step
	skills                 []skillStep
	repos                  []repoStep
	files                  []fileStep
	commands, goals        []commandStep
	// places is every step that names a path.
	places []step
}

// SkillsDir is where a binding's skills are, or empty if it has none.
func SkillsDir(binding launch.Binding) string {
	dir := binding.Workspace.SkillsPath
	if dir == "" && len(binding.Workspace.SkillRegistries) > 0 {
		dir = launch.DefaultSkillsPath
	}
	if dir == "" || path.IsAbs(dir) {
		return dir
	}
	return path.Join(binding.Path, dir)
}

func listSteps(assignment launch.Assignment) stepList {
	var list stepList
	fileAt, twins := map[string]int{}, map[[2]string]int{}
	for _, binding := range assignment.Spec.Workspaces {
		workspace := binding.Workspace
		at := func(field, target string, isFile bool) step {
			if !path.IsAbs(target) {
				target = path.Join(binding.Path, target)
			}
			s := step{fmt.Sprintf("Workspace %s: %s", workspace.Name, field), path.Clean(target), isFile}
			list.places = append(list.places, s)
			return s
		}
		list.bindings = append(list.bindings, at("path", ".", false))
		for i, repo := range workspace.Git {
			list.repos = append(list.repos, repoStep{at(fmt.Sprintf("git[%d]", i), repo.Dir, false), repo})
		}
		for i, file := range workspace.Files {
			next := fileStep{at(fmt.Sprintf("files[%d]", i), file.Path, true), file.Content}
			if earlier, repeated := fileAt[next.path]; repeated {
				list.files[earlier] = next
				continue
			}
			fileAt[next.path] = len(list.files)
			list.files = append(list.files, next)
		}
		if dir := SkillsDir(binding); dir != "" {
			list.skillFolders = append(list.skillFolders, at("skills.path", dir, false))
		}
		for i, registry := range workspace.SkillRegistries {
			answer, _ := assignment.Answer(launch.Query{Registry: registry, Skills: true})
			for _, dir := range answer.SkillDirs {
				place := at(fmt.Sprintf("skills.registries[%d]", i), path.Join(SkillsDir(binding), path.Base(dir)), false)
				list.skills = append(list.skills, skillStep{place, launch.Repo{URL: registry.URL, Ref: answer.Commit, Depth: 1}, dir})
			}
		}
		if binding.Goal != "" {
			list.goals = append(list.goals, commandStep{step: at("goal", ".", false), line: binding.Goal})
		}
		for i, line := range workspace.Commands {
			place := at(fmt.Sprintf("commands[%d]", i), ".", false)
			twins[[2]string{place.path, line}]++
			key := digest("command", place.path, line, strconv.Itoa(twins[[2]string{place.path, line}]))
			list.commands = append(list.commands, commandStep{place, line, key})
		}
	}
	return list
}
