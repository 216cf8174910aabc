package sync

import (
	"context"
	"fmt"
	"slices"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/registry"
	"github.com/axsync/axsync/substrate"
)

// answerQueries asks registries what no template has pinned yet, each question once.
func answerQueries(ctx context.Context, request Request, input *plan.Input) error {
	input.Answers = map[launch.Query]plan.Answer{}
	var queries []launch.Query
	for _, task := range input.Tasks {
		if !plan.NeedsAnswers(task, request.RefreshImages) {
			continue
		}
		for _, query := range plan.QueriesOf(task.Desired) {
			pinned := slices.ContainsFunc(task.Resolved, func(resolution launch.Resolution) bool { return resolution.Query == query })
			if (!pinned || request.RefreshImages) && !slices.Contains(queries, query) {
				queries = append(queries, query)
			}
		}
	}
	answers := make([]plan.Answer, len(queries))
	err := parallel.Each(ctx, len(queries), registryConcurrency, func(i int) error {
		answers[i].Resolution, answers[i].Err = registry.Resolve(ctx, queries[i])
		return nil
	})
	for i, query := range queries {
		input.Answers[query] = answers[i]
	}
	return err
}

// findSources looks up the tags from which new forks start.
func (r *Reconciler) findSources(ctx context.Context, _ Request, input *plan.Input) error {
	input.Sources = map[manifest.Key]plan.Source{}
	found := map[[2]string]plan.Source{}
	for _, task := range input.Tasks {
		if task.Desired == nil || task.Desired.ForkOf == "" || task.Actor != nil {
			continue
		}
		tag := [2]string{task.Atespace, task.Desired.ForkOf}
		if _, known := found[tag]; !known {
			source, err := r.findSource(ctx, task.Atespace, task.Desired.ForkOf)
			if err != nil {
				return err
			}
			found[tag] = source
		}
		input.Sources[task.Key] = found[tag]
	}
	return nil
}

func (r *Reconciler) findSource(ctx context.Context, atespace, name string) (plan.Source, error) {
	tags, err := r.Substrate.Tags(ctx, atespace)
	i := slices.IndexFunc(tags, func(tag substrate.Tag) bool { return tag.Name == name })
	if err != nil || i < 0 {
		return plan.Source{Err: fmt.Errorf("forkOf: atespace %s has no tag %s; `axsync fork` makes one", atespace, name)}, err
	}
	// Another fleet's files are not ours to read.
	if mark, _ := tags[i].Template.Parts(); mark != r.mark() {
		return plan.Source{Err: fmt.Errorf("forkOf: tag %s is not of a task of fleet %s, or its template is gone", name, r.Owner())}, nil
	}
	template, err := r.Substrate.Template(ctx, tags[i].Template)
	if template == nil {
		return plan.Source{Err: fmt.Errorf("forkOf: the template of tag %s is gone", name)}, err
	}
	return plan.Source{Tag: tags[i], RunnerImage: template.RunnerImage}, nil
}
