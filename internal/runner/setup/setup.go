// Package setup prepares a task's Workspaces. It can be killed at any point and run
// again, and it only adds: what the agent changed or deleted stays that way.
package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/runner/cliconfig"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/launch"
)

const progressRecord = "setup.json"

// Job is one boot's set-up.
type Job struct {
	launch.Assignment
	// Root is the directory that stands for "/".
	Root           string
	Store          durable.Store
	Supervisor     *process.Supervisor
	Env            map[string]string
	TrustBundle    func() []byte
	CommandTimeout time.Duration
	// OnStep is told of each step that takes time.
	OnStep func(step string)
	// OnKept is told of each thing that was left different from its manifest.
	OnKept func(step, place string)
	// OnSubmoduleLeft is told of each checkout with a submodule that could not be cloned.
	OnSubmoduleLeft func(cause error)
	// OnClientLeft is told of each CLI that does not get all of its settings.
	OnClientLeft func(client string, cause error)
	// OnFilesSettled is called once the task's files are in their place, and stay there.
	OnFilesSettled func()
	// OnNotRepeated is told why a command's effects on the root file system were not brought back.
	OnNotRepeated func(cause error)
	// Pursue runs the set-up agent in a directory. It is nil if the task has none.
	Pursue func(ctx context.Context, goal, dir string) error

	progress progress
	// linked are the paths that this boot linked to their mirrors.
	linked []string
	// rescued holds, for each of those that Rescue has copied, a digest of how it was then.
	rescued map[string]string
}

// progress is what earlier boots did. Its paths are as the task sees them.
type progress struct {
	// Done holds the steps that happen once, by digest.
	Done map[string]bool `json:"done"`
	// OnRoot holds the commands among them that changed the root file system.
	OnRoot []string `json:"onRoot,omitempty"`
	// Checkouts holds, for a directory, the digest of the launch.Repo that was cloned there.
	Checkouts map[string]string      `json:"checkouts"`
	Files     map[string]fileRecord  `json:"files"`
	Skills    map[string]skillRecord `json:"skills,omitempty"`
	// Advanced is the last run before which checkouts were moved to their branches' tips.
	Advanced string `json:"advanced,omitempty"`
	// Wanted is what was last written into the CLIs' settings.
	cliconfig.Wanted
}

// StepError is a failed step. Step holds no free text from a manifest.
type StepError struct {
	Step string
	Err  error
}

func (e *StepError) Error() string { return e.Step + ": " + e.Err.Error() }
func (e *StepError) Unwrap() error { return e.Err }

// Run does the steps that no earlier boot has done.
func (j *Job) Run(ctx context.Context) error {
	if err := errors.Join(j.putBack(), j.load()); err != nil {
		return err
	}
	steps := listSteps(j.Assignment)
	lost := j.lostWithRoot(steps.commands)
	if len(lost) == 0 {
		j.OnFilesSettled()
	}
	for _, phase := range []func() error{
		func() error { return j.checkPlaces(steps.places) },
		func() error { return j.claimFiles(steps.files) },
		func() error { return j.keepPlaces(steps.places) },
		func() error { return j.advance(ctx, steps) },
		func() error { return j.checkOut(ctx, steps.repos) },
		func() error { return j.writeFiles(steps.files) },
		func() error { return j.makeFolders(steps) },
		func() error { return j.installSkills(ctx, steps.skills) },
		j.configureCLIs,
		func() error { return j.repeatCommands(ctx, lost) },
		func() error { return j.runCommands(ctx, steps.commands) },
		func() error { return j.installCLI(ctx) },
		j.linkSkills,
		func() error { return j.pursueGoals(ctx, steps.goals) },
	} {
		if err := phase(); err != nil {
			return err
		}
	}
	return nil
}

func (j *Job) load() (err error) {
	j.rescued = map[string]string{}
	j.progress, err = durable.Load[progress](j.Store, progressRecord)
	if j.progress.Done == nil || j.progress.Checkouts == nil || j.progress.Files == nil {
		j.progress = progress{Done: map[string]bool{}, Checkouts: map[string]string{}, Files: map[string]fileRecord{}}
	}
	if j.progress.Skills == nil {
		j.progress.Skills = map[string]skillRecord{}
	}
	return err
}

func (j *Job) save() error { return durable.Save(j.Store, progressRecord, j.progress) }

// mark is save for progress that vouches for files which may not be on disk yet.
func (j *Job) mark() error { return durable.Mark(j.Store, progressRecord, j.progress) }

// once runs a step unless a boot has finished one with the same key.
func (j *Job) once(do func() error, key string) error {
	if j.progress.Done[key] {
		return nil
	}
	if err := do(); err != nil {
		return err
	}
	j.progress.Done[key] = true
	return j.mark()
}

func digest(parts ...string) string { return launch.Digest(fmt.Appendf(nil, "%q", parts)) }

func (j *Job) makeFolders(steps stepList) error {
	for _, binding := range steps.bindings {
		if err := os.MkdirAll(j.stored(binding.path), 0o755); err != nil {
			return binding.failed(err)
		}
	}
	for _, skills := range steps.skillFolders {
		create := func() error { return os.MkdirAll(j.stored(skills.path), 0o755) }
		if err := j.once(create, digest("skills", skills.path)); err != nil {
			return skills.failed(err)
		}
	}
	return nil
}

func (j *Job) runCommands(ctx context.Context, commands []commandStep) error {
	for _, command := range commands {
		if err := j.once(func() error { return j.runAndWatch(ctx, command) }, command.key); err != nil {
			return command.failed(err)
		}
	}
	return nil
}

func (j *Job) runCommand(ctx context.Context, command commandStep) error {
	return j.runProgram(ctx, command.name, process.Command{
		Args: []string{"/bin/sh", "-c", command.line}, Dir: path.Join(j.Root, command.path), Env: j.Env,
	})
}

func (j *Job) runProgram(ctx context.Context, step string, command process.Command) error {
	j.OnStep(step)
	ctx, cancel := context.WithTimeout(ctx, j.CommandTimeout)
	defer cancel()
	code, err := j.Supervisor.Run(ctx, command)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("not finished after %s; its output is in the task's log", j.CommandTimeout)
	case code != 0:
		return fmt.Errorf("exit code %d; its output is in the task's log", code)
	}
	return err
}

func (j *Job) pursueGoals(ctx context.Context, goals []commandStep) error {
	if j.Pursue == nil {
		return nil
	}
	for _, goal := range goals {
		pursue := func() error {
			j.OnStep(goal.name)
			return j.Pursue(ctx, goal.line, path.Join(j.Root, goal.path))
		}
		if err := j.once(pursue, digest("goal", goal.path, goal.line)); err != nil {
			return goal.failed(err)
		}
	}
	return nil
}

func byPath[T interface{ place() string }](steps []T) []T {
	return slices.SortedStableFunc(slices.Values(steps), func(a, b T) int { return len(a.place()) - len(b.place()) })
}
