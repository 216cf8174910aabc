package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

func ruled(t testing.TB, texts ...string) egress.Rule {
	permits := make([]egress.Permit, len(texts))
	for i, text := range texts {
		testbed.Check(t, permits[i].UnmarshalText([]byte(text)))
	}
	r := rule(egress.HTTPS, "a.x.test", 443)
	r.Requests = egress.NewRequests(permits)
	return r
}

// passes sends "METHOD PATH", "fetch REPO", "push REPO BRANCH" or "tool NAME PATH", and reports whether the server answered.
func passes(t testing.TB, client *http.Client, text string) bool {
	words := strings.Fields(text)
	method, path, body := words[0], words[1], ""
	switch egress.Kind(words[0]) {
	case egress.Fetch:
		method, path = http.MethodPost, "/"+words[1]+".git/git-upload-pack"
	case egress.Push:
		line := strings.Repeat("0", 40) + " " + strings.Repeat("1", 40) + " refs/heads/" + words[2]
		method, path, body = http.MethodPost, "/"+words[1]+"/git-receive-pack", fmt.Sprintf("%04x%s0000", len(line)+4, line)
	case egress.Tool:
		method, path, body = http.MethodPost, "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"`+words[1]+`"}}`
		if len(words) > 2 {
			path = words[2]
		}
	}
	request, err := http.NewRequest(method, "https://a.x.test"+path, strings.NewReader(body))
	testbed.Check(t, err)
	request.Header.Set("Content-Type", "application/json")
	answer := summary(client.Do(request))
	if !strings.HasPrefix(answer, "200 a.x.test"+path) && !strings.HasPrefix(answer, "403 ") {
		t.Fatalf("%s: %s", text, answer)
	}
	return strings.HasPrefix(answer, "200 ")
}

// permitTexts draws rules, or with no stars the requests that they speak of.
func permitTexts(segments, methods, ends []string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		one := func() string { return rapid.SampledFrom(segments).Draw(t, "segment") }
		some := func() string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 2).Draw(t, "segments"), "/") + rapid.SampledFrom(ends).Draw(t, "end")
		}
		switch rapid.IntRange(0, 5).Draw(t, "kind") {
		case 0:
			return "fetch " + one()
		case 1:
			return "push " + one() + " " + one()
		case 2:
			return "tool " + one() + rapid.SampledFrom([]string{"", " /a", " /a/mcp"}).Draw(t, "path")
		}
		return rapid.SampledFrom(methods).Draw(t, "method") + " /" + some()
	})
}

// exampleOf is a request that a rule allows, and no narrower rule does.
func exampleOf(permit string) string {
	if strings.HasPrefix(permit, "tool ") && strings.Count(permit, " ") == 1 {
		permit += " /z%2Fz/z/z/mcp"
	}
	if rest, isAnyMethod := strings.CutPrefix(permit, "* "); isAnyMethod {
		permit = "PATCH " + rest
	}
	return strings.NewReplacer("**", "z%2Fz/z/z", "*", "z").Replace(permit)
}

func TestThePlansVerdictOnTwoSetsOfRulesIsTheGateways(t *testing.T) {
	w := newWorld(t)
	client := w.client(true)
	permits := rapid.SliceOfN(permitTexts([]string{"a", "ab", "*", "a*", "*b"}, []string{"GET", "POST", "*"}, []string{"", "/", "/**"}), 0, 4)
	requests := rapid.SliceOfN(permitTexts([]string{"a", "b", "ab", "azb"}, []string{"GET", "POST", "PUT"}, []string{"", "/", "/c"}), 6, 6)
	rapid.Check(t, func(check *rapid.T) {
		had, has := permits.Draw(check, "before"), permits.Draw(check, "after")
		before, after := egress.Policy{ruled(t, had...)}, egress.Policy{ruled(t, has...)}
		asked := requests.Draw(check, "requests")
		for _, permit := range slices.Concat(had, has) {
			asked = append(asked, exampleOf(permit))
		}
		answers := func(policy egress.Policy) map[string]bool {
			w.allow(policy...)
			passed := map[string]bool{}
			for _, text := range asked {
				passed[text] = passes(t, client, text)
			}
			return passed
		}
		was, is, meanwhile := answers(before), answers(after), answers(egress.Within(before, after))
		change := egress.Compare(before, after)
		for _, side := range []struct {
			entries  []string
			from, to map[string]bool
		}{{change.Added, was, is}, {change.Removed, is, was}} {
			var rights []string
			for _, entry := range side.entries {
				_, right := egress.SplitEntry(entry)
				rights = append(rights, right)
				if example := exampleOf(right); side.from[example] || !side.to[example] {
					check.Fatalf("the plan lists %q, and the gateway's answer to %q is as before", entry, example)
				}
			}
			listed := answers(egress.Policy{ruled(t, rights...)})
			for _, text := range asked {
				if side.to[text] && !side.from[text] && !listed[text] {
					check.Fatalf("the gateway's answer to %q changes, and the plan lists only %q", text, rights)
				}
			}
		}
		for _, text := range asked {
			if meanwhile[text] && (!was[text] || !is[text]) {
				check.Fatalf("%q passes between the revocation and the grant", text)
			}
		}
	})
}

func TestNarrowingRulesCutsOnlyTheRequestsThatTheyForbid(t *testing.T) {
	w := newWorld(t, ruled(t, "GET /stream", "GET /a"))
	response, err := w.client(false).Get("https://a.x.test/stream")
	testbed.Check(t, err)
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	_, err = stream.ReadString('\n')
	testbed.Check(t, err)

	w.allow(ruled(t, "GET /stream"))
	wantStart(t, get(w.client(false), "https://a.x.test/a"), refused+"a.x.test:443: no request rule allows GET /a")
	select {
	case <-w.streamEnded:
		t.Fatal("a request that is still allowed was cut")
	default:
	}
	w.allow(ruled(t, "GET /a"))
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("the stream ended as if it were whole")
	}
	<-w.streamEnded
	for _, entry := range w.logged(2) {
		testbed.Equal(t, entry.Cut, entry.Path == "/stream")
	}
}
