package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Finding is something to say about one line of a file.
type Finding struct {
	manifest.Position
	IsError        bool
	Title, Message string
}

var severityTitles = map[plan.Severity]string{plan.Deny: "denied by ", plan.RequireApproval: "approval required by ", plan.Warn: "warning from "}

// Findings lists diagnostics, violations and problems, errors first.
func (r Review) Findings() []Finding {
	var errors, warnings []Finding
	add := func(finding Finding) {
		if finding.IsError {
			errors = append(errors, finding)
		} else {
			warnings = append(warnings, finding)
		}
	}
	p := cmp.Or(r.Plan, &plan.Plan{})
	for _, v := range p.Violations {
		add(Finding{v.Position, r.severityOf(v) == plan.Deny, severityTitles[r.severityOf(v)] + v.Rule, aboutViolation(v)})
	}
	for _, problem := range p.Problems {
		add(Finding{problem.Position, true, "cannot be applied", about(&problem.Key, problem.Message)})
	}
	for _, d := range slices.Concat(r.Errors, r.Warnings) {
		add(Finding{d.Position, d.Severity == manifest.SeverityError, string(d.Severity), d.Message + strings.TrimSuffix(" "+bracketed(d.Fix), " ")})
	}
	return append(errors, warnings...)
}

func about(object *manifest.Key, message string) string {
	if object == nil || strings.Contains(message, object.FullName()) {
		return message
	}
	return object.String() + ": " + message
}

func aboutViolation(v plan.Violation) string {
	if len(v.Also) == 0 {
		return about(v.Object, v.Message)
	}
	return objectsOf(v) + ": " + v.Message
}

func objectsOf(v plan.Violation) string {
	if len(v.Also) == 0 {
		return v.Object.String()
	}
	return v.Object.String() + " and " + display.Count(len(v.Also), "other")
}
