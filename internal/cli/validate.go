package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

type validation struct {
	Objects     []manifest.Object     `json:"objects"`
	Diagnostics []manifest.Diagnostic `json:"diagnostics"`
	Violations  []plan.Violation      `json:"violations"`
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "validate [PATH]",
		Short:   "Check the manifests and the policy, and report every error",
		Example: "  axsync validate\n  axsync validate fleet --env prod -o json\n  kustomize build | axsync validate -",
		Args:    cobra.MaximumNArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return a.validate(pathOf(args)) },
	}
}

func (a *app) validate(path string) error {
	fleet, err := a.readFleet(path)
	if err != nil {
		return err
	}
	if len(fleet.Errors) == 0 {
		if err := fleet.CheckFound(); err != nil {
			fleet.Errors = []manifest.Diagnostic{{Severity: manifest.SeverityError, Message: err.Error()}}
		}
	}
	result := validation{Objects: append([]manifest.Object{}, fleet.desired.Loader().Objects()...), Diagnostics: fleet.diagnostics(), Violations: []plan.Violation{}}
	if fleet.IsNarrowed() {
		result.Objects = slices.DeleteFunc(result.Objects, func(object manifest.Object) bool {
			return !manifest.Within(object.File, fleet.Below)
		})
	}
	verdict := "Valid: " + census(result.Objects)
	if len(fleet.Errors) > 0 {
		verdict = "Not valid: " + display.Count(len(fleet.Errors), "error")
	} else if result.Violations, err = sync.Check(fleet.Request()); err != nil {
		return err
	}
	if denied(result.Violations) != nil {
		verdict = "Refused by policy"
	}
	if len(fleet.Warnings) > 0 {
		verdict += "; " + display.Count(len(fleet.Warnings), "warning")
	}
	err = a.print(result, func(terminal *report.Terminal) {
		terminal.Diagnostics(result.Diagnostics)
		terminal.Violations(result.Violations)
		terminal.Verdict(verdict + ".")
	})
	if err == nil && len(fleet.Errors) > 0 {
		return &exit{code: exitError}
	}
	if err == nil && denied(result.Violations) != nil {
		return &exit{code: exitRefused}
	}
	return err
}

func census(objects []manifest.Object) string {
	counts := map[manifest.Kind]int{}
	for _, object := range objects {
		counts[object.Kind]++
	}
	var parts []string
	for _, kind := range manifest.Kinds {
		if counts[kind] > 0 {
			parts = append(parts, display.Count(counts[kind], string(kind)))
		}
	}
	if count := counts[manifest.KindSettings]; count > 0 {
		parts = append(parts, display.Count(count, "Settings document"))
	}
	if len(parts) == 0 {
		return "no AX manifests were found"
	}
	return strings.Join(parts, ", ")
}
