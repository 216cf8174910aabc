package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

func (a *app) savePlan(p *plan.Plan, fleet *localFleet, options planOptions) error {
	if fleet.isPiped() {
		return errPipedOut
	}
	file, err := filepath.Abs(options.out)
	if err != nil {
		return err
	}
	if earlier, _ := os.ReadFile(file); len(earlier) > 0 || options.out == "-" {
		if _, err := plan.ReadSaved(earlier); errors.Is(err, plan.ErrNotSaved) {
			return fmt.Errorf("--out %s is no saved plan, and is not replaced; name another file", options.out)
		}
	}
	directory, err := filepath.EvalSymlinks(filepath.Dir(file))
	if err != nil {
		return fmt.Errorf("saving the plan: %w", err)
	}
	inputs := plan.Inputs{Atespace: a.fleet.atespace, RefreshImages: options.refreshImages, AllowPrune: options.allowPrune, Retry: options.retry, Vars: map[string]string{}}
	inputs.Path = filepath.Join(fleet.directory, fleet.Below)
	if inputs.RelativePath, err = filepath.Rel(directory, inputs.Path); err != nil {
		return err
	}
	vars, inEnv := fleet.desired.Options.Vars, fleet.variablesInEnv
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		switch {
		case vars[name].Secret:
			inputs.SecretVars = append(inputs.SecretVars, name)
		case slices.Contains(inEnv, name):
			inputs.WithheldVars = append(inputs.WithheldVars, name)
		default:
			inputs.Vars[name] = vars[name].Value
		}
	}
	content, err := json.MarshalIndent(plan.Saved{Plan: p, Inputs: inputs, Fingerprint: p.Fingerprint()}, "", "  ")
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(file, append(content, '\n'), 0o644); err != nil {
		return fmt.Errorf("saving the plan: %w", err)
	}
	return nil
}

// readSavedPlan returns nil for a path that is a directory or a manifest.
func readSavedPlan(path string) (*plan.Saved, error) {
	if path == "" {
		return nil, manifest.ErrEmptyPath
	}
	if info, err := os.Stat(pathOnDisk(path)); err != nil || info.IsDir() {
		return nil, err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	saved, err := plan.ReadSaved(content)
	if errors.Is(err, plan.ErrNotSaved) && manifest.IsYAML(path) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return saved, nil
}

// useSavedPlan sets the flags that made a saved plan, and returns the path to plan again.
func (a *app) useSavedPlan(file string, saved *plan.Saved, flags *planFlags) (string, error) {
	inputs, given := saved.Inputs, a.fleet
	if given.name != "" && given.name != saved.Fleet || given.env != "" && given.env != saved.Env {
		return "", refuse("the plan was made for fleet %s", saved.Owner())
	}
	for _, name := range inputs.WithheldVars {
		if !slices.ContainsFunc(given.vars, func(text string) bool { return text == name || strings.HasPrefix(text, name+"=") }) {
			return "", fmt.Errorf("variable %s goes into an env value, so the plan does not hold it; give --var %s=… again", name, name)
		}
	}
	a.fleet = fleetFlags{ci: given.ci, policyFile: given.policyFile, name: saved.Fleet, env: saved.Env, atespace: inputs.Atespace, vars: slices.Clone(inputs.SecretVars)}
	for name, value := range inputs.Vars {
		a.fleet.vars = append(a.fleet.vars, name+"="+value)
	}
	a.fleet.vars = append(a.fleet.vars, given.vars...)
	flags.refreshImages, flags.retry, flags.allowPrune = inputs.RefreshImages, inputs.Retry, flags.allowPrune || inputs.AllowPrune

	// In CI the plan and the checkout often move together, and the old checkout may still exist.
	beside := filepath.Join(filepath.Dir(file), inputs.RelativePath)
	if _, err := os.Stat(inputs.Path); err == nil && !holdsPlannedFiles(beside, saved) {
		return inputs.Path, nil
	}
	return beside, nil
}

func holdsPlannedFiles(path string, saved *plan.Saved) bool {
	root, _, err := manifest.FindRoot(path)
	exists := func(name string) bool {
		_, err := os.Stat(filepath.Join(root, name))
		return name != "" && err == nil
	}
	return err == nil && (exists(manifest.ConfigFile) || slices.ContainsFunc(saved.Changes, func(change *plan.Change) bool { return exists(change.File) }))
}
