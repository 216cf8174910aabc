package report

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"
	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

var codeElement = regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`)

// outsideCode renders Markdown, and returns the HTML that is not code.
func outsideCode(markdown string) string {
	var page strings.Builder
	_ = goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe())).Convert([]byte(markdown), &page)
	return codeElement.ReplaceAllString(page.String(), "")
}

func reviewWith(text string, objects int) Review {
	at := manifest.Position{File: text, Line: 1}
	p := &plan.Plan{Fleet: "acme", Notes: []string{text}}
	for i := range objects {
		change := &plan.Change{Key: manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: fmt.Sprint("t", i)}, Cause: plan.Git, Position: at}
		change.Action, change.Fields = plan.Actions[i%len(plan.Actions)], []diff.Field{{Path: fmt.Sprint(text, i), Edit: diff.Added, After: text}}
		change.Egress.Added = []string{fmt.Sprintf("h%d.example.com:443", i)}
		p.Changes, p.Problems = append(p.Changes, change), append(p.Problems, plan.Problem{Key: change.Key, Message: text, Position: at})
		p.Violations = append(p.Violations, plan.Violation{
			Rule: fmt.Sprint(text, i), Severity: []plan.Severity{plan.Deny, plan.RequireApproval, plan.Warn}[i%3], Message: text, Position: at, Approvers: []string{text, text, text},
		})
	}
	return Review{Identity: plan.Identity{Fleet: "acme"}, Plan: p}
}

func TestUntrustedTextStaysInsideCode(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"`", "```", "\n", "\r", " ", "\\", "|", "</details>", "<!--", "-->", "~~~", "日本", "\xff", "@team", "[a](http://x)"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "text"), "") + "@team"
		diagnostics := []manifest.Diagnostic{{Severity: manifest.SeverityError, Position: manifest.Position{File: text}, Message: text, Fix: text}}
		for _, review := range []Review{reviewWith(text, 6), {Conflicts: []string{text}}, {Failure: text}, {Errors: diagnostics, Warnings: diagnostics}} {
			markdown := review.Markdown(32 << 10)
			page := outsideCode(markdown)
			if strings.Contains(page, "@team") || strings.Contains(page, "<a ") || strings.Contains(markdown, "\n<!--") ||
				strings.Count(page, "<details") != strings.Count(page, "</details>") || !strings.Contains(page, "Planned by axsync") {
				t.Fatalf("this Markdown:\n%s\nleaves outside code:\n%s", markdown, page)
			}
		}
	})
}

func TestALargeReviewIsCutAndKeepsItsTotals(t *testing.T) {
	for _, text := range []string{strings.Repeat("日本語🙂", 200), strings.Repeat("`", 2000)} {
		const limit = 40 << 10
		markdown := reviewWith(text, 600).Markdown(limit)
		if len(markdown) > limit || !utf8.ValidString(markdown) {
			t.Errorf("got %d bytes, valid UTF-8: %t", len(markdown), utf8.ValidString(markdown))
		}
		for _, part := range []string{"Denied by policy", "Removes:</strong> 200 tasks", "100 to retire, 100 to delete", "Cut to fit", "Planned by axsync"} {
			if !strings.Contains(outsideCode(markdown), part) {
				t.Errorf("%q is missing", part)
			}
		}
	}
}

func TestTheVerdictFollowsTheWorstViolation(t *testing.T) {
	for name, c := range map[string]struct {
		severity plan.Severity
		approved bool
		want     Grade
	}{
		"deny fails, approved or not": {plan.Deny, true, Failed},
		"an approval is waited for":   {plan.RequireApproval, false, Waiting},
		"a given approval passes":     {plan.RequireApproval, true, Passed},
		"a warning passes":            {plan.Warn, false, Passed},
	} {
		t.Run(name, func(t *testing.T) {
			review := Review{Approved: c.approved, Plan: &plan.Plan{Violations: []plan.Violation{{Rule: "the-rule", Severity: c.severity}}}}
			if got := review.Verdict().Grade; got != c.want || !strings.Contains(review.Markdown(32<<10), "`the-rule`") {
				t.Errorf("got grade %d and:\n%s", got, review.Markdown(32<<10))
			}
		})
	}
}
