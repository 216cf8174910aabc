package sync_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (w *world) amend(edit func(*state.Head)) {
	must(0, w.locked(func(a *apply.Applier) error { return a.Amend(w.t.Context(), "test", "amend", edit) }))(w.t)
}
func (w *world) freeze()   { w.amend(func(h *state.Head) { h.Freeze = state.Freeze{By: "test"} }) }
func (w *world) unfreeze() { w.amend(func(h *state.Head) { h.Freeze = state.Freeze{} }) }

func (w *world) do(event lifecycle.Event, name string) error {
	return w.locked(func(a *apply.Applier) error {
		_, err := w.reconciler().Do(w.t.Context(), a, sync.Events{w.key(name): event}, "test")
		return err
	})
}

func (w *world) quarantineA() {
	must(w.reconciler().Quarantine(w.t.Context(), sync.Lock{Holder: "q", Timeout: time.Minute}, []manifest.Key{w.key("a")}, ""))(w.t)
}

// failCalls refuses a method, for requests that mention text.
func (w *world) failCalls(method, text string, code codes.Code) {
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == method && strings.Contains(fmt.Sprint(call.Request), text) {
			return status.Error(code, "injected")
		}
		return call.Forward()
	})
}

func (w *world) roll(ctx context.Context, verify func() apply.Verdict) {
	_ = w.locked(func(a *apply.Applier) error {
		_, err := a.Apply(ctx, w.plan().Allowed, apply.Options{Verify: func(context.Context, []manifest.Key) apply.Verdict { return verify() }})
		return err
	})
}

func notReady() apply.Verdict { return apply.Verdict{Failure: errors.New("not Ready")} }

func (w *world) tasks(spec string, names ...string) {
	for _, name := range names {
		w.task(name, spec)
	}
}

func (w *world) commands(names ...string) (commands []string) {
	for _, name := range names {
		commands = append(commands, w.template(name).Spec.Command[0])
	}
	return commands
}

// afterAnotherPass returns once a pass has both begun and ended since the call.
func (l *looping) afterAnotherPass() {
	passes := func() (count int) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		for _, report := range l.reports {
			if report.Result != nil {
				count++
			}
		}
		return count
	}
	before := passes()
	l.eventually("two more passes", func() any { return passes() >= before+2 }, "true")
}
