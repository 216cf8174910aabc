package meter

import "strconv"

// maxCount keeps sums of what others wrote far from overflow.
const maxCount = 1 << 32

func (s scalar) count() int64 {
	number, err := strconv.ParseFloat(string(s.text), 64)
	if err != nil || !(number > 0) {
		return 0
	}
	return int64(min(number, maxCount))
}

// request is what a model call asks for. Of a field that is given twice, the dearer value counts.
type request struct {
	bytes int64
	model string
	// outputLimit is for each of the choices, and both are 0 if the request does not say.
	outputLimit, choices int64
	// continues says that the provider has more input than is in the request.
	continues  bool
	background bool
	// creates says that a message on a WebSocket asks for a reply.
	creates bool
	whole   bool
}

func (r *request) value(s scalar) {
	switch string(s.path) {
	case "model":
		r.model = string(unescape(s.text))
	case "max_tokens", "max_output_tokens", "max_completion_tokens", "generationconfig.maxoutputtokens", "generation_config.max_output_tokens":
		r.outputLimit = max(r.outputLimit, s.count())
	case "n", "generationconfig.candidatecount", "generationconfig.candidate_count", "generation_config.candidatecount", "generation_config.candidate_count":
		r.choices = max(r.choices, s.count())
	case "previous_response_id", "conversation", "conversation.id", "cachedcontent", "cached_content":
		r.continues = r.continues || string(s.text) != "null"
	case "background":
		r.background = r.background || string(s.text) != "false" && string(s.text) != "null"
	case "type":
		r.creates = r.creates || string(unescape(s.text)) == "response.create"
	}
}

func (r *request) endObject() { r.whole = true }
