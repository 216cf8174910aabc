package review

import (
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

func TestACommentWhoseMemoryWasEditedStillTakesTheOutcome(t *testing.T) {
	identity := plan.Identity{Fleet: "acme"}
	for _, size := range []int{0, maxMemory*3/4 - 20, 45 << 10} {
		edited := marker("comment", identity) + "\n" + memoryStart + memory{Head: strings.Repeat("a", size)}.encode() + commentEnd + "\n" + planStart + "the plan"
		outcome := Outcome{Commit: strings.Repeat("b", 40), Stage: sync.Synced}
		body := parseComment(edited).with(outcome, identity, "").body(identity)
		if !strings.Contains(body, "Merged and applied") || !strings.HasSuffix(body, "the plan") || len(body) > github.MaxBody-PlanLimit {
			t.Errorf("with a head of %d bytes, the comment has %d: %.300s", size, len(body), body)
		}
	}
}
