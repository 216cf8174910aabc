package cli

import (
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func TestASuggestedCommandLeadsToTheSameFleetAndHasNoPassword(t *testing.T) {
	for _, c := range []struct {
		args                []string
		local               string
		typed, page, public string
	}{
		{[]string{"--local", "--env", "prod"}, "", "--local --env prod", "--local", "--local --env prod"},
		{nil, "true", "", "--local", "--local"},
		{
			[]string{"--context", "my cluster", "--redis", "redis://ops:hunter2@db:6379?password=hunter2"}, "true",
			"--context 'my cluster' --redis redis://ops@db:6379", "--context 'my cluster' --redis redis://ops@db:6379", "",
		},
		{[]string{"--local", "--redis", "redis://:12/hunter2@db"}, "", "--local --redis URL", "--local --redis URL", "--local"},
	} {
		t.Setenv("AXSYNC_LOCAL", c.local)
		a := &app{}
		command, _, err := newRoot(a).Find([]string{"run"})
		testbed.Check(t, err)
		testbed.Check(t, command.ParseFlags(c.args))
		testbed.Check(t, readEnvironment(command.Flags()))
		testbed.Check(t, command.PreRunE(command, nil))
		if got, want := [...]string{a.typedFlags(), a.pageFlags(), a.publicFlags()}, [...]string{c.typed, c.page, c.public}; got != want {
			t.Errorf("%q gives %q, want %q", c.args, got, want)
		}
	}
}
