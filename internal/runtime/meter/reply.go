package meter

import (
	"bytes"
	"strings"

	"github.com/axsync/axsync/substrate/extras"
)

// counter is a number that providers report.
type counter int

const (
	// freshInput is Anthropic's input, which leaves the cache out, or that of the Responses API, which does not.
	freshInput counter = iota
	allInput
	toolInput
	readBeside
	writtenBeside
	readWithin
	writtenWithin
	output
	reasoningWithin
	reasoningBeside
	total
	// The steps of a reply, such as a compaction, which Anthropic leaves out of its sums.
	stepInput
	stepRead
	stepWritten
	stepOutput
	counters
)

var counterAt = map[string]counter{
	"usage.input_tokens":                           freshInput,
	"usage.cache_read_input_tokens":                readBeside,
	"usage.cache_creation_input_tokens":            writtenBeside,
	"usage.output_tokens":                          output,
	"usage.iterations.input_tokens":                stepInput,
	"usage.iterations.cache_read_input_tokens":     stepRead,
	"usage.iterations.cache_creation_input_tokens": stepWritten,
	"usage.iterations.output_tokens":               stepOutput,

	"usage.input_tokens_details.cached_tokens":      readWithin,
	"usage.input_tokens_details.cache_write_tokens": writtenWithin,
	"usage.output_tokens_details.reasoning_tokens":  reasoningWithin,
	"usage.total_tokens":                            total,

	"usage.prompt_tokens":                              allInput,
	"usage.prompt_tokens_details.cached_tokens":        readWithin,
	"usage.prompt_tokens_details.cache_write_tokens":   writtenWithin,
	"usage.completion_tokens":                          output,
	"usage.completion_tokens_details.reasoning_tokens": reasoningWithin,

	"usagemetadata.prompttokencount":        allInput,
	"usagemetadata.tooluseprompttokencount": toolInput,
	"usagemetadata.cachedcontenttokencount": readWithin,
	"usagemetadata.candidatestokencount":    output,
	"usagemetadata.thoughtstokencount":      reasoningBeside,
	"usagemetadata.totaltokencount":         total,
}

// document is one event of a stream, or a whole reply.
type document struct {
	kind, model string
	counts      [counters]int64
	textBytes   int64
	// finishes says that a choice has ended, and failed that the provider reports an error.
	finishes, failed bool
}

func (d *document) value(s scalar) {
	switch string(s.key()) {
	case "text", "content", "delta", "arguments", "partial_json", "thinking", "reasoning_content":
		d.textBytes += int64(s.size)
		return
	}
	if string(s.path) == "type" {
		d.kind = string(s.text)
	}
	// An event may wrap the reply.
	path := bytes.TrimPrefix(bytes.TrimPrefix(s.path, []byte("message.")), []byte("response."))
	switch string(path) {
	case "model", "modelversion":
		d.model = string(unescape(s.text))
	case "candidates.finishreason", "choices.finish_reason":
		d.finishes = d.finishes || string(s.text) != "null"
	case "error.message":
		d.failed = true
	}
	if which, counts := counterAt[string(path)]; counts {
		d.counts[which] = min(d.counts[which]+s.count(), maxCount)
	}
}

// reply is what the documents of one reply say together. Their counts are running sums.
type reply struct {
	model     string
	counts    [counters]int64
	textBytes int64
	// typed says that the reply is a stream which names its events, and so names its last.
	typed bool
	// final says that the counts will not grow.
	final, failed bool
	// finished says that a choice has ended.
	finished bool
}

func (r *reply) add(d document, choices int64) {
	for i, count := range d.counts {
		r.counts[i] = max(r.counts[i], count)
	}
	if d.model != "" {
		r.model = d.model
	}
	// The Responses API repeats its text in other events.
	if !strings.HasPrefix(d.kind, "response.") || strings.HasSuffix(d.kind, ".delta") {
		r.textBytes += d.textBytes
	}
	r.typed = r.typed || d.kind == "message_start" || strings.HasPrefix(d.kind, "response.")
	r.failed = r.failed || d.failed || d.kind == "error" || d.kind == "response.failed"
	hasUsage := d.counts != [counters]int64{}
	switch d.kind {
	case "message", "message_delta", "response.completed", "response.incomplete":
		r.final = true
	case "":
		// Some servers send sums with each chunk, so only those after the text has ended are the last.
		r.final = r.final || hasUsage && choices <= 1 && (d.finishes || r.finished)
		r.finished = r.finished || d.finishes
	}
}

// reported puts each token that the provider has reported into one field.
func (r *reply) reported() *extras.Tokens {
	c := r.counts
	t := &extras.Tokens{
		CacheRead: max(c[readBeside], c[readWithin], c[stepRead]), CacheWrite: max(c[writtenBeside], c[writtenWithin], c[stepWritten]),
		Output: max(c[output], c[stepOutput]) + c[reasoningBeside], Reasoning: c[reasoningWithin] + c[reasoningBeside],
	}
	if c[allInput] > 0 {
		t.Input = max(0, c[allInput]-t.CacheRead-t.CacheWrite) + c[toolInput]
	} else {
		t.Input = max(c[freshInput]-c[readWithin]-c[writtenWithin], c[stepInput])
	}
	// What only the total has is reasoning that the server does not list.
	t.Output += max(0, c[total]-t.Total())
	t.Reasoning = min(t.Reasoning, t.Output)
	return t
}
