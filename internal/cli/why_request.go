package cli

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/runtime/judge"
)

// askedRequest is what the flags of why say is done at a URL.
type askedRequest struct {
	method, push, tool string
	fetch              bool
}

func (r *askedRequest) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&r.method, "method", "", "ask about this `METHOD` at the URL; GET by default")
	flags.BoolVar(&r.fetch, "fetch", false, "ask about cloning the repository at the URL")
	flags.StringVar(&r.push, "push", "", "ask about pushing `BRANCH` to the repository at the URL")
	flags.StringVar(&r.tool, "tool", "", "ask about calling the tool `NAME` of the MCP server at the URL")
	command.MarkFlagsMutuallyExclusive("method", "fetch", "push", "tool")
}

// question reads HOST, HOST:PORT or a URL.
func (r askedRequest) question(text string) (question report.Question, err error) {
	if !strings.Contains(text, "://") {
		if r != (askedRequest{}) {
			return question, errors.New("a request needs a URL, such as https://example.com/path")
		}
		question.Host, question.Port, err = parseEndpoint(text)
		return question, err
	}
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return question, errors.New("the URL must start with http:// or https://; for another protocol write HOST:PORT")
	}
	question.TLS = address.Scheme == "https"
	port := cmp.Or(address.Port(), map[bool]string{false: "80", true: "443"}[question.TLS])
	if question.Host, question.Port, err = parseEndpoint(net.JoinHostPort(address.Hostname(), port)); err != nil {
		return question, err
	}
	request, unclear := r.at(cmp.Or(address.EscapedPath(), "/"), address.RawQuery)
	question.Request, question.Unclear = &request, cmp.Or(unclear, judge.CheckQuery(address.RawQuery))
	return question, nil
}

func (r askedRequest) at(path, query string) (egress.Request, error) {
	switch {
	case r.fetch:
		return egress.GitRequest(egress.Fetch, path)
	case r.push != "":
		start, err := egress.GitRequest(egress.Push, path)
		if err != nil {
			return start, err
		}
		return start.To(egress.FullRef(r.push))
	case r.tool != "":
		post, err := egress.NewRequest(http.MethodPost, path, query)
		return post.Calling(r.tool), err
	}
	return egress.NewRequest(strings.ToUpper(cmp.Or(r.method, http.MethodGet)), path, query)
}
