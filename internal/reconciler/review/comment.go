package review

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/plan"
)

// A comment is, line by line: the marker, its memory, the outcome, planStart, and the plan.
// Untrusted text never starts a line, so it can imitate none of these.
const (
	memoryStart = "<!-- axsync:memory v1 "
	commentEnd  = " -->"
	planStart   = "\n<!-- axsync:plan -->\n"

	maxMemory  = 12 << 10
	maxOutcome = 8 << 10
	// PlanLimit is the room for the plan in a comment, in bytes.
	PlanLimit = github.MaxBody - maxMemory - maxOutcome - 1<<10
)

func marker(kind string, identity plan.Identity) string {
	return "<!-- axsync:" + kind + " " + string(identity.Owner()) + commentEnd
}

// comment is our comment on a pull request, taken apart.
type comment struct {
	memory
	// outcome is empty until the merge.
	outcome, plan string
}

// memory is what must outlive a restart.
type memory struct {
	// Head is the commit that was planned, and Reviewed is nil if it gave no plan.
	Head     string    `json:"head,omitempty"`
	Reviewed *snapshot `json:"reviewed,omitempty"`
	// Applied is the commit that the outcome speaks of.
	Applied string `json:"applied,omitempty"`
}

// parseComment skips what it cannot read, since people can edit a comment.
func parseComment(body string) (c comment) {
	_, body, _ = strings.Cut(strings.ReplaceAll(body, "\r\n", "\n"), "\n")
	if rest, found := strings.CutPrefix(body, memoryStart); found {
		var encoded string
		encoded, body, _ = strings.Cut(rest, commentEnd+"\n")
		content, _ := base64.StdEncoding.DecodeString(encoded)
		if len(encoded) > maxMemory || json.Unmarshal(content, &c.memory) != nil {
			c.memory = memory{}
		}
	}
	c.outcome, c.plan, _ = strings.Cut(body+"\n", planStart)
	c.outcome, c.plan = strings.TrimSpace(c.outcome), strings.TrimSpace(c.plan)
	return c
}

func (c comment) body(identity plan.Identity) string {
	encoded := c.encode()
	if len(encoded) > maxMemory && c.Reviewed != nil {
		c.Reviewed = &snapshot{Digest: c.Reviewed.Digest, Summary: c.Reviewed.Summary}
		encoded = c.encode()
	}
	return marker("comment", identity) + "\n" + memoryStart + encoded + commentEnd + "\n" + c.outcome + "\n" + planStart + c.plan
}

func (m memory) encode() string {
	content, _ := json.Marshal(m) // It holds only strings.
	return base64.StdEncoding.EncodeToString(content)
}
