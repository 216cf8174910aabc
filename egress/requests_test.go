package egress

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func requestsOf(texts ...string) *Requests {
	permits := make([]Permit, len(texts))
	for i, text := range texts {
		var err error
		if permits[i], err = ParsePermit(text); err != nil {
			panic(text + ": " + err.Error())
		}
	}
	return NewRequests(permits)
}

// requestOf reads "METHOD PATH", "fetch PATH", "push PATH BRANCH" or "tool NAME PATH".
func requestOf(text string) (Request, error) {
	switch words := strings.Fields(text); Kind(words[0]) {
	case Fetch:
		return GitRequest(Fetch, words[1])
	case Push:
		start, _ := GitRequest(Push, words[1])
		return start.To(FullRef(words[2]))
	case Tool:
		post, err := NewRequest("POST", words[2], "")
		return post.Calling(words[1]), err
	default:
		path, query, _ := strings.Cut(words[1], "?")
		return NewRequest(words[0], path, query)
	}
}

func TestPermitsAllow(t *testing.T) {
	for permit, c := range map[string]struct{ yes, no []string }{
		"GET /a/**": {
			yes: []string{"GET /a", "GET /a/", "GET /a/b/c?d", "GET /%61/b%2Fc"},
			no:  []string{"GET /ab", "GET /A", "get /a", "HEAD /a", "WEBSOCKET /a", "GET /a%2Fb", "GET /a/info/refs?service=git-upload-pack"},
		},
		"* /a/*":         {yes: []string{"PUT /a/b", "WEBSOCKET /a/%2A"}, no: []string{"PUT /a/", "PUT /a/b/", "PUT /a/b%2Fc", "PUT /a/b;c"}},
		"GET /*.pdf":     {yes: []string{"GET /a.pdf"}, no: []string{"GET /.pdf", "GET /secret;.pdf", "GET /secret%3F.pdf", "GET /secret%23.pdf"}},
		"GET /@acme%2f*": {yes: []string{"GET /@acme%2Fapp", "GET /%40acme%2fapp"}, no: []string{"GET /@acme/app", "GET /@acme%2Fa%2Fb"}},
		"GET /%2A":       {yes: []string{"GET /*"}, no: []string{"GET /a"}},
		"POST /**":       {yes: []string{"POST /", "tool any /mcp"}, no: []string{"push /a main", "fetch /a"}},
		"fetch acme/app.git": {
			yes: []string{"fetch /acme/app", "GET /acme/app.git/info/refs?service=git-upload-pack"},
			no:  []string{"fetch /acme/app.wiki", "fetch /acme/app/x", "GET /acme/app/info/refs", "GET /acme/app/info/refs?service=git-receive-pack"},
		},
		"push acme/* agent/*": {
			yes: []string{"push /acme/app agent/fix#2", "GET /acme/app/info/refs?service=git-receive-pack"},
			no:  []string{"push /acme/app agent", "push /acme/app agent/a/b", "push /acme/app refs/tags/agent/a", "push /other/app agent/a"},
		},
		"push a **":        {yes: []string{"push /a x/y"}, no: []string{"push /a refs/tags/v1", "push /a refs/for/main"}},
		"tool get_*":       {yes: []string{"tool get_a /", "tool get_a/b /v1/mcp/"}, no: []string{"tool get_ /", "tool get_a /rpc", "POST /mcp"}},
		"tool search /rpc": {yes: []string{"tool search /rpc"}, no: []string{"tool search /mcp", "tool Search /rpc"}},
	} {
		for want, texts := range map[bool][]string{true: c.yes, false: c.no} {
			for _, text := range texts {
				if request, err := requestOf(text); err != nil || requestsOf(permit).Allows(request) != want {
					t.Errorf("%s allows %s: want %v (%v)", permit, text, want, err)
				}
			}
		}
	}
}

func TestARequestThatCouldBeReadTwoWaysIsAnError(t *testing.T) {
	for _, text := range []string{
		"GET /a/../b", "GET /a/./b", "GET /a/%2e%2E/b", "GET /a/..;x/b", "GET /a/x%2F..%2Fb", "GET /a/..%20/b", "GET /a//b", "GET /a%5Cb",
		"GET /a/%252e%252e/b", "GET /a%00", "GET /%c0%ae", "GET /a%", "GET *", "POST /a/git-receive-pack/", "POST /a/GIT-RECEIVE-PACK",
		"PUT /a/git-receive-pack", "POST /a/git-upload-pack?x", "GET /a/info/refs?service=git-upload-pack&service=git-receive-pack",
		"push /a agent/../main", "push /a agent//x",
	} {
		if request, err := requestOf(text); err == nil {
			t.Errorf("%s was read as %s", text, request)
		}
	}
}

func TestCompareNamesRights(t *testing.T) {
	const at = "a.x.com:443"
	ruled := func(texts ...string) Policy {
		return Policy{{Host: "a.x.com", Port: 443, Protocol: HTTPS, Requests: requestsOf(texts...)}}
	}
	metered := func(meter Meter) Policy { return Policy{{Host: "a.x.com", Port: 443, Protocol: HTTPS, Meter: meter}} }
	tcp, open := Policy{{Host: "a.x.com", Port: 443, Protocol: TCP}}, policyOf(at+"+read")
	for name, c := range map[string]struct {
		before, after  Policy
		added, removed string
	}{
		"a wider pattern":       {ruled("GET /a/*"), ruled("GET /a/**"), at + " GET /a/**", ""},
		"a rule within another": {ruled("* /**"), ruled("* /**", "PUT /a"), "", ""},
		"another branch":        {ruled("push a agent/*"), ruled("push a main"), at + " push a main", at + " push a agent/*"},
		"the first rules":       {open, ruled("tool a"), "", at + " other requests"},
		"no more rules":         {ruled("tool a"), open, at + " any request", ""},
		"a new host":            {nil, ruled("fetch a"), at + "," + at + " fetch a", ""},
		"a lost host":           {ruled("fetch a"), nil, "", at},
		"a wildcard is exposed": {NewPolicy(append(ruled("GET /"), policyOf("*:443+read")...)), policyOf("*:443+read"), at + " any request", ""},
		"budgets":               {metered(Meter{10, 20, false}), metered(Meter{5, 30, false}), at + " spend up to 30 tokens a day", at + " spend more than 5 tokens a run"},
		"no more meter":         {metered(Meter{10, 0, true}), open, at + " spend any number of tokens a run," + at + " unrecorded calls", ""},
		"TLS becomes TCP":       {policyOf(at), tcp, at + " tcp", ""},
		"TCP becomes TLS":       {tcp, policyOf("*:443"), "*:443", at + " tcp"},
	} {
		change := Compare(c.before, c.after)
		got := [2]string{strings.Join(change.Added, ","), strings.Join(change.Removed, ",")}
		if difference := cmp.Diff([2]string{c.added, c.removed}, got); difference != "" {
			t.Errorf("%s: %s", name, difference)
		}
		for _, text := range append(change.Added, change.Removed...) {
			entry := ParseEntry(text)
			if entry.String() != text || entry.Right.Kind == ByPermit && entry.Right.Permit.Subject() == "" {
				t.Errorf("%s is read as %#v", text, entry)
			}
		}
		if c.before.Digest() == c.after.Digest() {
			t.Errorf("%s: the digest stays", name)
		}
	}
}

var (
	somePermits  = []string{"GET /**", "GET /a/*", "* /a/b", "GET /*/b", "POST /**", "fetch a", "push a *", "push * main", "tool a*", "tool *b /mcp"}
	someRequests = []string{"GET /", "GET /a/b", "GET /a/z", "GET /z/b", "PUT /a/b", "POST /z", "fetch /a", "push /a main", "push /a z", "push /z main",
		"tool az /", "tool zb /mcp", "tool azb /mcp"}
)

func TestTwoPermitsMeetIfBothAllowARequest(t *testing.T) {
	permits := requestsOf(append(somePermits, "POST /mcp", "POST /", "* /a/**", "POST /a/*/", "tool az", "tool * /a/**", "tool az /*")...).Permits
	for _, p := range permits {
		for _, q := range permits {
			both, meets := p.meet(q)
			if meets && (!p.covers(both) || !q.covers(both) || both.CheckStorable() != nil) {
				t.Errorf("%s is not within %s and %s", both, p, q)
			}
			for _, text := range append(someRequests, "tool az /mcp", "tool az /a/mcp", "tool az /a/mcp/") {
				if request, _ := requestOf(text); p.Allows(request) && q.Allows(request) && !meets {
					t.Errorf("%s and %s do not meet, though both allow %s", p, q, text)
				}
			}
		}
	}
}

func TestARestrictedPolicyKeepsItsDigest(t *testing.T) {
	rule := Rule{Host: "a.com", Port: 443, Protocol: HTTPS, Requests: requestsOf("GET /a"), Meter: Meter{TokensPerDay: 5}}
	sum := sha256.Sum256([]byte(`https a.com 443 ["GET /a" "spend up to 5 tokens a day"] true false` + "\n"))
	if got, want := (Policy{rule}).Digest(), hex.EncodeToString(sum[:10]); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

var extraPolicies = rapid.Custom(func(t *rapid.T) Policy {
	rules := policies.Draw(t, "plain")
	for i := range rules {
		switch rule := &rules[i]; {
		case IsWildcard(rule.Host):
		case rule.Protocol == Passthrough && rule.Port != AnyPort && rapid.Bool().Draw(t, "tcp"):
			rule.Protocol = TCP
		case rule.Protocol != Passthrough:
			if texts := rapid.SliceOfN(rapid.SampledFrom(somePermits), 0, 2).Draw(t, "permits"); len(texts) > 0 {
				rule.Requests = requestsOf(texts...)
			}
			rule.Meter = Meter{TokensPerRun: rapid.Int64Range(0, 2).Draw(t, "tokens"), Trajectory: rapid.Bool().Draw(t, "trajectory")}
		}
	}
	return rules
})

// gainsRights tries every connection and request.
func gainsRights(before, after Policy) bool {
	for _, host := range []string{"a.x.com", "b.x.com", "c.x.com", "x.com", "other.org"} {
		for _, port := range []int{80, 443, 8443, 1} {
			for _, tls := range []bool{false, true} {
				old, _ := before.Match(host, port, tls)
				if next, is := after.Match(host, port, tls); is && allowsMore(next, old) {
					return true
				}
			}
		}
	}
	return gains(before, after)
}

func allowsMore(next, old Rule) bool {
	for _, text := range someRequests {
		if request, _ := requestOf(text); next.Requests.Allows(request) && !old.Requests.Allows(request) {
			return true
		}
	}
	spendsMore := old.Meter.TokensPerRun > 0 && (next.Meter.TokensPerRun == 0 || next.Meter.TokensPerRun > old.Meter.TokensPerRun)
	return spendsMore || old.Meter.Trajectory && !next.Meter.Trajectory || next.Protocol == TCP && old.Protocol != TCP ||
		next.Requests == nil && old.Requests != nil
}

func TestExtrasAreComparedAndNarrowedLikeOtherReach(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy, before, after := extraPolicies.Draw(t, "policy"), extraPolicies.Draw(t, "before"), extraPolicies.Draw(t, "after")
		if got, want := Compare(before, after).Grants(), gainsRights(before, after); got != want {
			t.Fatalf("Grants() = %v, but trying every request gives %v", got, want)
		}
		if both := Intersect(before, after); gainsRights(before, both) || gainsRights(after, both) {
			t.Fatalf("%v allows more than one of its sources", both)
		}
		// Reading a host's requests in order to add a credential is part of that grant, and no narrowing.
		if within := Within(before, after); Compare(before, after).CredentialsAdded == nil && gainsRights(after, within) {
			t.Fatalf("%v is not within what is allowed", within)
		}
		if taken := Take(policy, before, after); gainsRights(policy, taken) {
			t.Fatalf("%v allows more than the policy did", taken)
		}
		var stored Policy
		if text, _ := json.Marshal(after); json.Unmarshal(text, &stored) != nil || !stored.Equal(after) || stored.Digest() != after.Digest() {
			t.Fatalf("%s is read back as %v", text, stored)
		}
	})
}

func TestTakeNarrowsATasksOwnRuleByItsGatewaysRules(t *testing.T) {
	gateway := func(texts ...string) Policy {
		return Policy{{Host: "a.x.com", Port: 443, Protocol: HTTPS, Requests: requestsOf(texts...)}}
	}
	task := gateway("fetch a", "fetch b")
	task[0].Meter.TokensPerRun = 5
	got := Take(task, gateway("fetch a", "fetch b"), gateway("fetch b", "fetch c"))
	if want := []string{"a.x.com:443 fetch b", "a.x.com:443 spend up to 5 tokens a run"}; !cmp.Equal(got.Rights(), want) {
		t.Errorf("Take leaves %q", got.Rights())
	}
}

func FuzzPermit(f *testing.F) {
	for i, text := range somePermits {
		f.Add(text, somePermits[(i+1)%len(somePermits)], "/a/b%2Fc")
	}
	f.Fuzz(func(t *testing.T, first, second, path string) {
		p, err := ParsePermit(first)
		if err != nil || len(p.String()) > maxPermitBytes {
			return
		}
		if again, err := ParsePermit(p.String()); err != nil || !again.Equal(p) || !again.covers(p) || !p.covers(again) {
			t.Fatalf("%q is written as %q, and read back as %q: %v", first, p, again, err)
		}
		q, err := ParsePermit(second)
		request, requestErr := NewRequest("GET", path, "")
		if err != nil || requestErr != nil {
			return
		}
		if p.covers(q) && q.Allows(request) && !p.Allows(request) {
			t.Fatalf("%s covers %s, but not %s", p, q, request)
		}
		if both, meets := p.meet(q); meets && both.Allows(request) && (!p.Allows(request) || !q.Allows(request)) {
			t.Fatalf("%s is not within %s and %s: %s", both, p, q, request)
		}
		if own, err := ParsePermit(request.String()); err == nil && !own.Allows(request) {
			t.Fatalf("%s does not allow %q", own, path)
		}
	})
}
