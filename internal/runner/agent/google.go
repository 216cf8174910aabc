package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/axsync/axsync/launch"
)

// googleConversation uses Gemini's own API: the OpenAI-compatible one wants an
// Authorization header, and the gateway puts the key in x-goog-api-key.
type googleConversation struct {
	endpoint endpoint
	request  googleRequest
}

type googleRequest struct {
	Instruction googleContent         `json:"systemInstruction"`
	Contents    []kept[googleContent] `json:"contents"`
	Tools       []googleTool          `json:"tools"`
}

type googleTool struct {
	Functions []googleFunction `json:"functionDeclarations"`
}

type googleFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"parametersJsonSchema"`
}

type googleContent struct {
	Role  string       `json:"role"`
	Parts []googlePart `json:"parts"`
}

type googlePart struct {
	Text    string      `json:"text,omitempty"`
	Thought bool        `json:"thought,omitempty"`
	Call    *googleCall `json:"functionCall,omitempty"`
	Result  *googleCall `json:"functionResponse,omitempty"`
}

// googleCall is a call, with Args, or its result, with Response.
type googleCall struct {
	ID       string            `json:"id,omitempty"`
	Name     string            `json:"name"`
	Args     json.RawMessage   `json:"args,omitempty"`
	Response map[string]string `json:"response,omitempty"`
}

type googleReply struct {
	Candidates []*struct {
		Content      *kept[googleContent] `json:"content"`
		FinishReason string               `json:"finishReason"`
	} `json:"candidates"`
	Usage struct {
		Prompt     int64 `json:"promptTokenCount"`
		Candidates int64 `json:"candidatesTokenCount"`
		Thoughts   int64 `json:"thoughtsTokenCount"`
	} `json:"usageMetadata"`
}

func fromUser(parts ...googlePart) googleContent { return googleContent{"user", parts} }

func openGoogle(o opening) (conversation, error) {
	model := o.model
	if strings.ContainsAny(model, "?&") || strings.Contains(model, "..") {
		return nil, fmt.Errorf("%q is not the name of a model", model)
	}
	if !strings.HasPrefix(model, "models/") && !strings.HasPrefix(model, "tunedModels/") {
		model = "models/" + model
	}
	return &googleConversation{
		endpoint{
			// v1 lacks preview models and the -latest aliases.
			client: o.client, base: cmp.Or(o.baseURL, "https://generativelanguage.googleapis.com"), path: "v1beta/" + model + ":generateContent",
			header: http.Header{"X-Goog-Api-Key": {o.key}}, parameters: o.parameters, within: "generationConfig",
		},
		googleRequest{
			Instruction: fromUser(googlePart{Text: o.instructions}),
			Contents:    []kept[googleContent]{{value: fromUser(googlePart{Text: o.goal})}},
			Tools:       []googleTool{{[]googleFunction{{toolName, toolDescription, toolSchema}}}},
		},
	}, nil
}

func (c *googleConversation) next(ctx context.Context, results []call) (reply, error) {
	var parts []googlePart
	for _, result := range results {
		parts = append(parts, googlePart{Result: &googleCall{ID: result.id, Name: result.tool, Response: map[string]string{"output": result.result}}})
	}
	if parts != nil {
		c.request.Contents = append(c.request.Contents, kept[googleContent]{value: fromUser(parts...)})
	}
	var response googleReply
	if err := c.endpoint.post(ctx, c.request, &response); err != nil {
		return reply{}, err
	}
	if len(response.Candidates) == 0 || response.Candidates[0] == nil {
		return reply{}, errors.New("the reply has no candidate, so the prompt may have been blocked")
	}
	usage, candidate := response.Usage, response.Candidates[0]
	r := reply{usage: launch.Usage{PromptTokens: usage.Prompt, CompletionTokens: usage.Candidates + usage.Thoughts}}
	if candidate.FinishReason != "STOP" {
		r.cutShort = candidate.FinishReason
	}
	if candidate.Content == nil {
		return r, nil
	}
	c.request.Contents = append(c.request.Contents, *candidate.Content)
	for _, part := range candidate.Content.value.Parts {
		switch {
		case part.Thought:
		case part.Call != nil:
			r.calls = append(r.calls, call{id: part.Call.ID, tool: part.Call.Name, command: commandIn(part.Call.Args)})
		default:
			r.text += part.Text
		}
	}
	return r, nil
}
