package gateway

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/judge"
	"github.com/axsync/axsync/internal/testbed"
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

func TestADenialKeepsNoSecretOfAPath(t *testing.T) {
	var task actor
	task.noteDenial(target{"hooks.test", 443, true}, refusalByRules(&judge.Refusal{Reason: "no rule allows POST /hook/q7ZpLx0aTbW3mKcV9rYdHs2N"}))
	if message := task.denials[0].Message; !strings.Contains(message, "POST /hook/***") {
		t.Errorf("the denial says %q", message)
	}
}
