package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/policy"
	"github.com/axsync/axsync/sync"
)

// ci is what a CI job knows beyond its flags.
type ci struct {
	// baseRules are the settings at a pull request's base.
	baseRules []manifest.Settings
	// reviews is set when GitHub can be asked for approvals.
	reviews sync.Reviews
	// authors wrote the pull request.
	authors []string
}

// fleetFlags say which fleet is meant, and how to read it.
type fleetFlags struct {
	name, env, atespace string
	vars                []string
	policyFile          string
	ci
}

func (f *fleetFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.name, "fleet", "", "the fleet's `name`, in place of the one in axsync.yaml")
	flags.StringVar(&f.env, "env", "", "the environment's `name`")
	flags.StringVarP(&f.atespace, "atespace", "a", "", "the atespace of manifests that give no `name`; when reading, the only one to show")
	flags.StringArrayVar(&f.vars, "var", nil, "set a variable with `K=V`; with K alone it is a secret, taken from the environment")
	flags.StringVar(&f.policyFile, "policy", "", "a `file` with the operator's rules, which no repository can loosen")
	withVariables(flags, "fleet", "env", "atespace", "policy")
}

// operatorRules is nil with no --policy.
func (a *app) operatorRules() (*policy.Rules, error) {
	if a.fleet.policyFile == "" || a.operator != nil {
		return a.operator, nil
	}
	content, err := os.ReadFile(a.fleet.policyFile)
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	text, diagnostics := manifest.ReadPolicy(a.fleet.policyFile, content)
	if !slices.ContainsFunc(diagnostics, isError) {
		a.operator, diagnostics = policy.Compile(text)
	}
	report.NewTerminal(a.stderr).Diagnostics(diagnostics)
	if slices.ContainsFunc(diagnostics, isError) {
		return nil, fmt.Errorf("--policy: %s is not valid", a.fleet.policyFile)
	}
	return a.operator, nil
}

func isError(diagnostic manifest.Diagnostic) bool {
	return diagnostic.Severity == manifest.SeverityError
}

func (f *fleetFlags) options() (manifest.Options, error) {
	options := manifest.Options{Env: f.env, Atespace: f.atespace, Vars: map[string]manifest.Variable{}}
	for _, flag := range [][2]string{{"fleet", f.name}, {"env", f.env}, {"atespace", f.atespace}} {
		if flag[1] != "" && !egress.IsLabel(flag[1]) {
			return options, fmt.Errorf("--%s %q must be at most 63 lowercase letters, digits and hyphens", flag[0], flag[1])
		}
	}
	for _, text := range f.vars {
		name, value, hasValue := strings.Cut(text, "=")
		if !hasValue {
			var isSet bool
			if value, isSet = os.LookupEnv(name); !isSet {
				return options, fmt.Errorf("--var %s takes its value from the environment, where it is not set", name)
			}
			display.KeepSecret(value)
		}
		if !variableName.MatchString(name) {
			return options, fmt.Errorf("--var %q: a name is letters, digits and underscores", name)
		}
		options.Vars[name] = manifest.Variable{Value: value, Secret: !hasValue}
	}
	return options, nil
}

var (
	notInLabel   = regexp.MustCompile(`[^a-z0-9]+`)
	variableName = regexp.MustCompile(`^\w+$`)
)

// identify names the fleet. Only where directory is given may the name come from it: on a
// cluster, a checkout under another name would lose its tasks.
func (f *fleetFlags) identify(settings manifest.Settings, directory string) (plan.Identity, error) {
	identity := plan.Identity{Fleet: f.name, Env: f.env}
	if identity.Fleet == "" {
		identity.Fleet = settings.Name
	}
	if identity.Fleet == "" && directory != "" {
		name := notInLabel.ReplaceAllString(strings.ToLower(filepath.Base(directory)), "-")
		identity.Fleet = strings.Trim(name[:min(len(name), 63)], "-")
	}
	if identity.Fleet == "" {
		return identity, errors.New("the fleet needs a name, which says who owns its tasks: put `fleet: NAME` in axsync.yaml, or give --fleet")
	}
	return identity, nil
}

// localFleet is a fleet read from disk.
type localFleet struct {
	*sync.Loaded
	desired   sync.Desired
	directory string
	operator  *policy.Rules
	baseRules []manifest.Settings
	// variablesInEnv is the loader's, which a checkout does not keep.
	variablesInEnv []string
}

// Request asks for a plan of all that the path names.
func (f *localFleet) Request() sync.Request {
	request := f.Loaded.Request()
	request.Operator, request.Rules = f.operator, f.baseRules
	return request
}

// readFleet reads the fleet at a path, whether it is valid or not.
func (a *app) readFleet(path string) (*localFleet, error) {
	options, err := a.fleet.options()
	if err != nil {
		return nil, err
	}
	root, below, err := manifest.FindRoot(pathOnDisk(path))
	if err != nil {
		return nil, err
	}
	if path == pipedPath {
		below = "."
		options.Piped, err = a.readPiped()
		if err != nil {
			return nil, err
		}
	}
	// It stays open, since the proof of a removal reads it later.
	revision, _, err := source.OpenDir(root)
	if err != nil {
		return nil, err
	}
	fleet := &localFleet{desired: sync.Desired{Path: filepath.ToSlash(below), Options: options}, directory: root, baseRules: a.fleet.baseRules}
	if fleet.Loaded, err = fleet.desired.Load(revision); err != nil {
		return nil, err
	}
	if path == pipedPath {
		if err := fleet.narrowToPiped(); err != nil {
			return nil, err
		}
	}
	if fleet.operator, err = a.operatorRules(); err != nil {
		return nil, err
	}
	a.seen.fleet, fleet.variablesInEnv = fleet, fleet.desired.Loader().VariablesInEnv()
	return fleet, nil
}

// diagnoseFleet is readFleet, and tells the user the diagnostics.
func (a *app) diagnoseFleet(path string) (*localFleet, error) {
	fleet, err := a.readFleet(path)
	if err == nil {
		report.NewTerminal(a.stderr).Diagnostics(fleet.diagnostics())
	}
	return fleet, err
}

// loadFleet is diagnoseFleet for a fleet that must be valid.
func (a *app) loadFleet(path string) (*localFleet, error) {
	fleet, err := a.diagnoseFleet(path)
	if err != nil {
		return nil, err
	}
	return fleet, fleet.Invalid()
}

func (f *localFleet) diagnostics() []manifest.Diagnostic {
	return append([]manifest.Diagnostic{}, slices.Concat(f.Warnings, f.Errors)...)
}

// repositoryAround is nil outside Git.
func repositoryAround(directory string) (repository *source.Repository, prefix string, err error) {
	repository, prefix, err = source.OpenWorkTree(directory)
	if errors.Is(err, source.ErrNoRepository) {
		return nil, "", nil
	}
	return repository, prefix, err
}
