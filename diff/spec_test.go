package diff

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func TestEveryFieldOfALaunchSpecIsInThePlan(t *testing.T) {
	unlisted := []string{"Atespace", "Name", "Sensitive"}
	testbed.EachField(func(path string, before, after *launch.Spec) {
		if listed := specFields(*before, *after); (len(listed) == 0) != slices.Contains(unlisted, path) {
			t.Errorf("an edit of %s gives %v", path, listed)
		}
	})
}

func TestAFieldShowsWhatItsTypeMakesSafe(t *testing.T) {
	type secretRef struct{ Name string }
	for _, c := range []struct {
		before, after any
		sensitive     bool
		want          Field
	}{
		{1, 2, true, Field{Path: "x", Edit: Changed, Before: "1", After: "2"}},
		{time.Duration(0), time.Second, false, Field{Path: "x", Edit: Added, After: "1s"}},
		{5, 0, false, Field{Path: "x", Edit: Removed, Before: "5"}},
		{"", "a", false, Field{Path: "x", Edit: Added, After: "a"}},
		{"a", "b", true, Field{Path: "x", Edit: Changed}},
		{[]string{"a b"}, []string(nil), false, Field{Path: "x", Edit: Removed, Before: `"a b"`}},
		{map[string]secretRef{"K": {"a"}}, map[string]secretRef{"K": {"b"}}, false, Field{Path: "x.K", Edit: Changed}},
		{(*secretRef)(nil), &secretRef{"a"}, false, Field{Path: "x", Edit: Added}},
	} {
		f := fields{sensitive: c.sensitive}
		f.byType("x", reflect.ValueOf(c.before), reflect.ValueOf(c.after))
		if difference := cmp.Diff([]Field{c.want}, f.list); difference != "" {
			t.Errorf("%v to %v:\n%s", c.before, c.after, difference)
		}
	}
}
