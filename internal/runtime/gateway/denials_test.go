package gateway

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/extras"
)

func TestDenialsAreCountedAndKeptUntilTheActorGoes(t *testing.T) {
	w := newWorld(t)
	get(w.client(false), "https://a.x.test/")
	get(w.client(false), "https://a.x.test/")
	if got := w.denials(); len(got) != 1 || got[0].Count != 2 || got[0].Task != "triage" || got[0].Allow == nil {
		t.Fatalf("got %+v", got)
	}
	restarted, err := Open(w.Config)
	testbed.Check(t, err)
	restarted.SetPolicy("uid", egress.Policy{rule(egress.Passthrough, "*.x.test", 443)})
	restarted.Close()
	if got := w.denials(); len(got) != 1 || got[0].Count != 2 || got[0].Advice != (Advice{AllowedNow: true}) {
		t.Fatalf("after a restart, got %+v", got)
	}
	testbed.Check(t, restarted.Forget("uid"))
	if got := w.denials(); len(got) > 0 {
		t.Errorf("after the deletion, got %+v", got)
	}
}

func TestTheFirstRecordFormatOpens(t *testing.T) {
	w := newWorld(t)
	const stored = `{"version":1,"denials":[{"atespace":"team","task":"a","host":"x.test","port":443,"tls":true,"reason":"WrongPort","count":3}]}`
	testbed.Check(t, os.WriteFile(w.recordPath("old"), []byte(stored), 0o600))
	want := []Denial{{Atespace: "team", Task: "a", Host: "x.test", Port: 443, TLS: true, Reason: WrongPort, Count: 3}}
	if diff := cmp.Diff(want, w.denials()); diff != "" {
		t.Error(diff)
	}
}

func TestAdviceGivesOnlyLinesThatHelp(t *testing.T) {
	policy := egress.Policy{rule(egress.Passthrough, "a.test", 443)}
	for wanted, want := range map[target]*Lines{
		{"no", 80, false}:        {"no:80", `- {host: "no", port: 80}`, `- http: {hostnames: ["no"], ports: {numbers: [80]}}`},
		{"a.test", 8443, true}:   {"a.test:8443", `- {host: "a.test", port: 8443}`, `- tlsPassthrough: {hostnames: ["a.test"], ports: {numbers: [8443]}}`},
		{"a.test", 8080, false}:  {"a.test:8080", "", `- http: {hostnames: ["a.test"], ports: {numbers: [8080]}}`},
		{"a.test", 443, false}:   nil,
		{"a.test", 0, false}:     nil,
		{"10.0.0.1", 80, false}:  nil,
		{"*", 0, false}:          nil,
		{"localhost", 80, false}: nil,
		{`a\x1b.test`, 0, false}: nil,
		{"a_b.test", 443, true}:  nil,
	} {
		if diff := cmp.Diff(want, adviseRule(wanted, policy).Allow); diff != "" {
			t.Errorf("%v: %s", wanted, diff)
		}
	}
}

func TestNoSecretOfAPathIsKept(t *testing.T) {
	const secret = "5f0c1d9e-7b3a-4c42-9a11-02d6e8f4b7aa"
	w := newWorld(t, ruled(t, "GET /ok/*", "fetch ok/*", "tool search"))
	client := w.client(false)
	// A refusal quotes only the start of a long path, which here ends within the secret.
	asked := []string{"GET /ok/%s", "GET /" + strings.Repeat("no/", 62) + "%s", "GET /no/%s", "fetch ok/%s", "fetch no/%s", "tool search /%s/mcp", "tool drop /%s/mcp"}
	for _, format := range asked {
		passes(t, client, fmt.Sprintf(format, secret))
	}
	// An entry is written after its reply, so the log is followed from its start.
	var logged []*extras.Request
	for cursor := int64(1); len(logged) < len(asked); {
		found, err := w.Ledger.Requests(t.Context(), &extras.ListRequestsRequest{Cursor: cursor})
		testbed.Check(t, err)
		logged, cursor = append(logged, found.Requests...), found.Cursor
	}
	sums, err := w.Ledger.Traffic(&extras.ListTrafficRequest{WithUses: true})
	testbed.Check(t, err)
	for _, kept := range []string{fmt.Sprint(logged), fmt.Sprint(sums), fmt.Sprint(w.denials())} {
		if strings.Contains(kept, secret[:8]) || !strings.Contains(kept, "/***") {
			t.Errorf("this is kept: %s", kept)
		}
	}
}

func TestARefusedRequestComesWithTheRuleThatAllowsIt(t *testing.T) {
	const today = "- {host: a.x.test, allow: [GET /], git: [{repo: app, push: [dev]}], tools: [search]}"
	policyWith := func(item string) egress.Policy {
		result := manifest.NewLoader(manifest.Options{}).Load(fstest.MapFS{
			"axsync.yaml": {Data: []byte("gateways:\n- match: {}\n  add: [a.x.test]\n  requests:\n  " + today + "\n  " + item)},
			"g.yaml":      {Data: []byte("{kind: Gateway, metadata: {name: g}}")},
		})
		if result.Errors != nil {
			t.Fatalf("%s: %v", item, result.Errors)
		}
		return result.Fleet.Gateways.Get(manifest.Key{Kind: manifest.KindGateway, Atespace: "default", Name: "g"}).Egress
	}
	w := newWorld(t)
	for asked, want := range map[string]string{
		"PUT /a/:b/%2A/$%7BC%7D":       `allow: ["PUT /a/%3Ab/%2A/$%7BC%7D"]}`,
		"GET /hook/3f786850e387550f/x": `allow: ["GET /hook/*/x"]} # * stands for what may be a secret`,
		"fetch lib":                    `git: [{repo: "lib"}]}`,
		"push app main":                `git: [{repo: "app", push: ["main"]}]}`,
		"push lib BRANCH":              `git: [{repo: "lib", push: ["BRANCH"]}]} # name the branch: the push was refused before Git did`,
		"tool drop":                    `tools: ["drop"], paths: ["/mcp"]}`,
		"get /":                        "",
		"POST /3f786850e387550f":       "",
	} {
		w.allow(policyWith("")...)
		passes(t, w.client(false), asked)
		advice := w.denials()[0].Advice
		if want == "" {
			testbed.Equal(t, advice.Requests == "" && advice.Fix != "", true)
			continue
		}
		testbed.Equal(t, advice, Advice{Requests: `- {host: "a.x.test", ` + want})
		w.allow(policyWith(advice.Requests)...)
		testbed.Equal(t, passes(t, w.client(false), asked), true)
		testbed.Equal(t, w.denials()[0].Advice, Advice{AllowedNow: true})
	}
}
