package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/axsync/axsync/launch"
)

const (
	anthropicVersion = "2026-10-21"
	// The Messages API needs a limit for each reply. A Model's max_tokens replaces this one.
	anthropicReplyTokens = 8192
)

type anthropicConversation struct {
	endpoint endpoint
	request  anthropicRequest
}

type anthropicRequest struct {
	Model     string             `json:"model"`
	MaxTokens int                `json:"max_tokens"`
	System    []anthropicBlock   `json:"system"`
	Messages  []anthropicMessage `json:"messages"`
	Tools     []anthropicTool    `json:"tools"`
}

type anthropicTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type anthropicMessage struct {
	Role    string                 `json:"role"`
	Content []kept[anthropicBlock] `json:"content"`
}

type anthropicBlock struct {
	Type      string           `json:"type"`
	Text      string           `json:"text,omitempty"`
	ID        string           `json:"id,omitempty"`
	Name      string           `json:"name,omitempty"`
	Input     json.RawMessage  `json:"input,omitempty"`
	ToolUseID string           `json:"tool_use_id,omitempty"`
	Result    []anthropicBlock `json:"content,omitempty"`
}

type anthropicReply struct {
	Content    []kept[anthropicBlock] `json:"content"`
	StopReason string                 `json:"stop_reason"`
	Usage      struct {
		Input         int64 `json:"input_tokens"`
		CacheCreation int64 `json:"cache_creation_input_tokens"`
		CacheRead     int64 `json:"cache_read_input_tokens"`
		Output        int64 `json:"output_tokens"`
	} `json:"usage"`
}

func anthropicText(text string) anthropicBlock { return anthropicBlock{Type: "text", Text: text} }

func openAnthropic(o opening) conversation {
	return &anthropicConversation{
		endpoint{
			client: o.client, base: cmp.Or(o.baseURL, "https://api.anthropic.com"), path: "v1/messages", parameters: o.parameters,
			header: http.Header{"X-Api-Key": {o.key}, "Anthropic-Version": {anthropicVersion}},
		},
		anthropicRequest{
			Model: o.model, MaxTokens: anthropicReplyTokens, System: []anthropicBlock{anthropicText(o.instructions)},
			Messages: []anthropicMessage{{"user", []kept[anthropicBlock]{{value: anthropicText(o.goal)}}}},
			Tools:    []anthropicTool{{toolName, toolDescription, toolSchema}},
		},
	}
}

func (c *anthropicConversation) next(ctx context.Context, results []call) (reply, error) {
	var blocks []kept[anthropicBlock]
	for _, result := range results {
		block := anthropicBlock{Type: "tool_result", ToolUseID: result.id, Result: []anthropicBlock{anthropicText(result.result)}}
		blocks = append(blocks, kept[anthropicBlock]{value: block})
	}
	if blocks != nil {
		c.request.Messages = append(c.request.Messages, anthropicMessage{"user", blocks})
	}
	var message anthropicReply
	if err := c.endpoint.post(ctx, c.request, &message); err != nil {
		return reply{}, err
	}
	c.request.Messages = append(c.request.Messages, anthropicMessage{"assistant", message.Content})
	usage := message.Usage
	r := reply{usage: launch.Usage{PromptTokens: usage.Input + usage.CacheCreation + usage.CacheRead, CompletionTokens: usage.Output}}
	for _, received := range message.Content {
		block := received.value
		r.text += block.Text
		if block.Type == "tool_use" {
			r.calls = append(r.calls, call{id: block.ID, tool: block.Name, command: commandIn(block.Input)})
		}
	}
	if reason := message.StopReason; reason != "end_turn" && reason != "tool_use" && reason != "stop_sequence" {
		r.cutShort = cmp.Or(reason, "no reason given")
	}
	return r, nil
}
