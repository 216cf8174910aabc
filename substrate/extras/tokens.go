// Package extras is the API of what a target offers beyond Substrate v1.
package extras

import "github.com/axsync/axsync/launch"

// Total is what counts against a budget.
func (t *Tokens) Total() int64 {
	return t.GetInput() + t.GetCacheRead() + t.GetCacheWrite() + t.GetOutput() + t.GetEstimated()
}

// Plus changes neither, and either may be nil.
func (t *Tokens) Plus(more *Tokens) *Tokens {
	return &Tokens{
		Input: t.GetInput() + more.GetInput(), CacheRead: t.GetCacheRead() + more.GetCacheRead(), CacheWrite: t.GetCacheWrite() + more.GetCacheWrite(),
		Output: t.GetOutput() + more.GetOutput(), Reasoning: t.GetReasoning() + more.GetReasoning(), Estimated: t.GetEstimated() + more.GetEstimated(),
	}
}

// AsUsage takes all that is not output for the prompt.
func (t *Tokens) AsUsage() launch.Usage {
	return launch.Usage{PromptTokens: t.Total() - t.GetOutput(), CompletionTokens: t.GetOutput()}
}
