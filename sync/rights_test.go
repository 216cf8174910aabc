package sync_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

func (w *world) allowRequests(permits string) {
	w.files["axsync.yaml"] = "gateways: [{match: {}, tcp: ['db.example.com:5432'], requests: [{host: a.example.com, allow: [" + permits + "]}]}]"
}

// rights are those of task a.
func (w *world) rights() string {
	return strings.Join(must(w.direct.Policy(w.t.Context(), w.key("a")))(w.t).Rules.Rights(), ", ")
}

func TestNarrowedRequestRulesLandDuringAFreezeAndWiderOnesWait(t *testing.T) {
	l, _ := withTwoHosts(t, nil)
	l.allowRequests("GET /a/**, PUT /a")
	l.commit()
	l.eventually("the first rules", func() any { return l.rights() }, "a.example.com:443 GET /a/**, a.example.com:443 PUT /a, db.example.com:5432 tcp")
	l.await(sync.Synced, "")
	l.freeze()
	l.files["axsync.yaml"] = "gateways: [{match: {}, requests: [{host: a.example.com, allow: ['GET /*/b']}]}]"
	l.commit()
	l.eventually("what both allow", func() any { return l.rights() }, "a.example.com:443 GET /a/b")
	l.unfreeze()
	l.eventually("the new rules", func() any { return l.rights() }, "a.example.com:443 GET /*/b")
}

func TestAHostIsRevokedThoughItsRequestRulesAreLeftBehind(t *testing.T) {
	l, _ := withTwoHosts(t, nil)
	l.files["axsync.yaml"] = "gateways: [{match: {}, requests: [{host: revoked.example.com, allow: [GET /]}]}]"
	l.commit()
	l.eventually("the rules", func() any { return l.rights() }, "revoked.example.com:443 GET /")
	l.revoke()
}

func TestAHandEditOfRequestRulesIsDrift(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	w.allowRequests("GET /a")
	w.apply()
	wanted := w.rights()
	w.editPolicy("a", "a.example.com")
	change := w.plan().Changes[0]
	equal(t, "the cause", change.Cause, plan.Drift)
	equal(t, "what is taken back", change.Egress.Removed, []string{"a.example.com:443 other requests"})
	w.apply()
	equal(t, "after an apply", w.rights(), wanted)

	t.Log("a client that knows only Substrate's API drops no limit, and keeps no more than it lists")
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "GetActorEgressPolicy" {
			defer func() { call.Reply.(*ateapi.EgressPolicy).SetExtras(nil) }()
		}
		return call.Forward()
	})
	client := w.reconciler().Substrate
	plain := must(client.Policy(t.Context(), w.key("a")))(t)
	must(client.Writer(func() error { return nil }).SetPolicy(t.Context(), w.actor("a"), plain, func(live egress.Policy) egress.Policy {
		return append(live[:1:1], egress.Rule{Host: "b.example.com", Port: 443, Protocol: egress.Passthrough})
	}))(t)
	equal(t, "after its edit", w.rights(), "a.example.com:443 GET /a")
}

func TestATargetThatCannotEnforceRulesSaysSoAndStillRevokes(t *testing.T) {
	l, _ := withTwoHosts(t, nil)
	l.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "Describe" || call.Method == "SetPolicy" {
			return status.Error(codes.Unimplemented, "unknown service")
		}
		return call.Forward()
	})
	l.allowRequests("GET /a")
	l.revoke()
	l.wantProblem(l.plan(), "the target cannot enforce the setting requests")
	equal(t, "the protocol", must(l.direct.Policy(t.Context(), l.key("a")))(t).Rules[0].Protocol, egress.Passthrough)
}
