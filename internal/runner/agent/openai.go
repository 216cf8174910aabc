package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/axsync/axsync/launch"
)

// openAIConversation uses Chat Completions, which other model servers offer too.
type openAIConversation struct {
	endpoint endpoint
	request  openAIRequest
}

type openAIRequest struct {
	Model    string          `json:"model"`
	Messages []openAIMessage `json:"messages"`
	Tools    []openAITool    `json:"tools"`
}

// openAIMessage goes back with these fields only, since some servers refuse others that they sent.
type openAIMessage struct {
	Role       string        `json:"role"`
	Content    *kept[string] `json:"content,omitempty"`
	Refusal    string        `json:"refusal,omitempty"`
	Reasoning  string        `json:"reasoning_content,omitempty"`
	ToolCalls  []openAITool  `json:"tool_calls,omitempty"`
	ToolCallID string        `json:"tool_call_id,omitempty"`
}

// openAITool declares a function or, with an ID and Arguments, calls it.
type openAITool struct {
	ID       string         `json:"id,omitempty"`
	Type     string         `json:"type"`
	Function openAIFunction `json:"function"`
}

type openAIFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Arguments   string          `json:"arguments,omitempty"`
}

type openAIReply struct {
	Choices []struct {
		Message      openAIMessage `json:"message"`
		FinishReason string        `json:"finish_reason"`
	} `json:"choices"`
	Usage struct {
		Prompt     int64 `json:"prompt_tokens"`
		Completion int64 `json:"completion_tokens"`
	} `json:"usage"`
}

func openOpenAI(o opening) conversation {
	header := http.Header{}
	if o.key != "" {
		header.Set("Authorization", "Bearer "+o.key)
	}
	return &openAIConversation{
		endpoint{
			client: o.client, base: cmp.Or(o.baseURL, "https://api.openai.com/v1"), path: "chat/completions",
			header: header, parameters: o.parameters,
		},
		openAIRequest{
			Model: o.model,
			Messages: []openAIMessage{
				{Role: "system", Content: &kept[string]{value: o.instructions}}, {Role: "user", Content: &kept[string]{value: o.goal}},
			},
			Tools: []openAITool{{Type: "function", Function: openAIFunction{Name: toolName, Description: toolDescription, Parameters: toolSchema}}},
		},
	}
}

func (c *openAIConversation) next(ctx context.Context, results []call) (reply, error) {
	for _, result := range results {
		c.request.Messages = append(c.request.Messages, openAIMessage{Role: "tool", ToolCallID: result.id, Content: &kept[string]{value: result.result}})
	}
	var response openAIReply
	if err := c.endpoint.post(ctx, c.request, &response); err != nil {
		return reply{}, err
	}
	if len(response.Choices) == 0 {
		return reply{}, errors.New("the reply has no choice")
	}
	choice := response.Choices[0]
	c.request.Messages = append(c.request.Messages, choice.Message)
	r := reply{cutShort: choice.Message.Refusal, usage: launch.Usage{PromptTokens: response.Usage.Prompt, CompletionTokens: response.Usage.Completion}}
	if choice.Message.Content != nil {
		r.text = choice.Message.Content.value
	}
	for _, tool := range choice.Message.ToolCalls {
		r.calls = append(r.calls, call{id: tool.ID, tool: tool.Function.Name, command: commandIn([]byte(tool.Function.Arguments))})
	}
	if choice.FinishReason == "length" || choice.FinishReason == "content_filter" {
		r.cutShort = choice.FinishReason
	}
	return r, nil
}
