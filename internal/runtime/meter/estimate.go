package meter

import (
	"cmp"
	"time"

	"github.com/axsync/axsync/substrate/extras"
)

// What is charged where a provider does not say. Each is meant to be too much.
const (
	bytesPerToken = 3
	// hiddenPerSecond is for reasoning, which a reply does not show.
	hiddenPerSecond    = 100
	defaultOutputLimit = 32_000
	maxOutputLimit     = 200_000
	maxChoices         = 128
)

func tokensIn(bytes int64) int64 { return (bytes + bytesPerToken - 1) / bytesPerToken }

// input takes the largest context that the run is known to have had.
func (r *request) input(context int64) int64 {
	if r.continues {
		return tokensIn(r.bytes) + context
	}
	return tokensIn(r.bytes)
}

func (r *request) mostOutput() int64 {
	return min(cmp.Or(r.outputLimit, defaultOutputLimit), maxOutputLimit) * min(max(r.choices, 1), maxChoices)
}

// cost is what a call is charged, or nil if it is free.
func cost(asked *request, got *reply, context int64, took time.Duration) *extras.Tokens {
	tokens := got.reported()
	reported := tokens.Total() > 0
	var input, output int64
	if tokens.Input+tokens.CacheRead+tokens.CacheWrite == 0 {
		input = asked.input(context)
	}
	switch {
	case got.final && reported:
		return tokens
	case got.failed && !reported && got.textBytes == 0:
		return nil
	case got.failed:
		output = tokensIn(got.textBytes)
	case got.final && !asked.background:
		output = tokensIn(got.textBytes) + int64(max(took.Seconds(), 0)*hiddenPerSecond)
	default:
		// The provider may have gone on to the end.
		output = max(tokensIn(got.textBytes), asked.mostOutput())
	}
	tokens.Estimated = input + max(0, output-tokens.Output)
	return tokens
}
