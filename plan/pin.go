package plan

import (
	"fmt"
	"slices"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

// pin gathers what a task's spec leaves to registries and to Substrate. Fields are the
// answers of registries that differ from the pinned ones.
func (b *builder) pin(task *diff.Task) (event lifecycle.Desired, fields []diff.Field, err error) {
	source := b.Sources[task.Key]
	event = lifecycle.Desired{
		Owner: string(b.Owner()), Image: task.Baseline.Pinned, Resolved: task.Resolved, RunnerImage: b.Runner.Image, Source: source.Tag,
	}
	if source.RunnerImage != "" {
		event.RunnerImage = source.RunnerImage
	}
	if other := task.OtherOwner; task.Foreign && other != "" {
		return event, nil, fmt.Errorf("the name is taken by an actor that fleet %s does not own; take it over with `axsync adopt --from %s`, "+
			"or check --fleet, --env and PATH, or rename the Task", b.Owner(), other)
	}
	if task.Foreign {
		return event, nil, fmt.Errorf("the name is taken by an actor that fleet %s does not own; check --fleet, --env and PATH, or rename the Task", b.Owner())
	}
	for _, setting := range task.Desired.ExtraSettings() {
		if b.Unenforceable[setting] {
			return event, nil, fmt.Errorf("the target cannot enforce the setting %s, which needs the embedded runtime of this release; "+
				"remove it for this task, or use --local, after `axsync local down` if an older one runs", setting)
		}
	}
	if NeedsPin(task, b.RefreshImages) {
		pin := b.Pins[task.Desired.Launch.Image]
		if pin.Err != nil {
			return event, nil, pin.Err
		}
		event.Image = pin.Image
	}
	if b.Answers != nil && NeedsAnswers(task, b.RefreshImages) {
		if event.Resolved, err = b.answers(task); err != nil {
			return event, nil, err
		}
		fields = diff.ResolutionFields(task.Resolved, event.Resolved, task.Wanted)
	}
	keepsItsSpec := !task.IsNew() && !task.Stale && !task.TemplateGone
	event.Repinned = isImageRepinned(task, event.Image) || keepsItsSpec && len(fields) > 0
	return event, fields, source.Err
}

func (b *builder) answers(task *diff.Task) (resolved []launch.Resolution, err error) {
	for _, query := range QueriesOf(task.Desired) {
		answer := b.Answers[query]
		if i := slices.IndexFunc(task.Resolved, func(r launch.Resolution) bool { return r.Query == query }); i >= 0 && !b.RefreshImages {
			answer = Answer{Resolution: task.Resolved[i]}
		}
		if answer.Err != nil {
			return nil, answer.Err
		}
		resolved = append(resolved, answer.Resolution)
	}
	return resolved, nil
}

func isImageRepinned(task *diff.Task, pinned string) bool {
	recorded := task.Baseline
	return recorded.Pinned != "" && recorded.Image == task.Desired.Launch.Image && recorded.Pinned != pinned
}

// QueriesOf lists a task's questions to registries, each once.
func QueriesOf(task *manifest.Task) []launch.Query {
	var queries []launch.Query
	for _, binding := range task.Launch.Workspaces {
		for _, query := range binding.Workspace.Queries() {
			if !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
	}
	return queries
}
