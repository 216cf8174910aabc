package review

import (
	"maps"
	"slices"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/policy"
	"github.com/axsync/axsync/sync"
)

// Placeholder stands for a secret variable in a plan that must not have it.
const Placeholder = "withheld"

func withoutSecrets(options manifest.Options) manifest.Options {
	options.Vars = maps.Clone(options.Vars)
	for name, variable := range options.Vars {
		if variable.Secret {
			options.Vars[name] = manifest.Variable{Value: Placeholder, Secret: true}
		}
	}
	return options
}

// comparer holds one parsed fleet, and moves it from the base to a pull request and back, so
// that each costs only the files that it touches.
type comparer struct {
	path    string
	options manifest.Options

	desired *sync.Desired
	last    source.Revision
	base    *manifest.Fleet
	// baseCost is the most that reading a base has taken of options.Allowance.
	baseCost int64
}

// comparison is a pull request beside its base.
type comparison struct {
	*sync.Loaded
	base *manifest.Fleet
	// keys are the objects that differ.
	keys        []manifest.Key
	baseIsValid bool
	// unrun is the pull request's policy, if Fleet has the base's in its place.
	unrun *manifest.Policy
}

func (b *comparer) load(revision source.Revision) (*sync.Loaded, error) {
	if b.desired == nil {
		b.desired = &sync.Desired{Path: b.path, Options: b.options}
	}
	loaded, err := b.desired.Load(revision.Since(b.last))
	b.last = revision
	return loaded, err
}

// compare takes a base that is missing or not valid for an empty fleet, whose rules still hold.
func (b *comparer) compare(base, merged source.Revision) (comparison, error) {
	var before *sync.Loaded
	if base.FS != nil {
		before, _ = b.load(base)
	}
	if before == nil || len(before.Errors) > 0 {
		before, b.desired, b.base = nil, nil, onlyRulesOf(before, b.options.Env)
	} else {
		b.base = before.Fleet
	}
	after, err := b.loadWithinAllowance(merged)
	if err != nil {
		return comparison{}, err
	}
	keys := after.Changed
	if before != nil && after.Whole {
		// The fleet's root has moved, and a new loader does not know what is gone.
		keys = slices.Concat(keys, b.base.Under("."))
		slices.SortFunc(keys, manifest.Key.Compare)
		keys = slices.Compact(keys)
	}
	return comparison{after, b.base, keys, before != nil, nil}, nil
}

func onlyRulesOf(invalid *sync.Loaded, environment string) *manifest.Fleet {
	fleet := &manifest.Fleet{}
	if invalid == nil {
		return fleet
	}
	// Rules that are broken themselves would refuse the pull request that mends them.
	if settings, problems := manifest.ReadSettingsIn(invalid.FS, environment); len(problems) == 0 {
		_, problems = policy.Compile(settings.Policy)
		if len(problems) == 0 {
			fleet.Settings.Policy = settings.Policy
		}
	}
	return fleet
}

// underBasePolicy returns the comparison as if the pull request left the policy alone.
func (c comparison) underBasePolicy() comparison {
	loaded, fleet := *c.Loaded, *c.Fleet
	c.unrun, fleet.Settings.Policy = fleet.Settings.Policy, policyOf(c.base.Settings)
	loaded.Fleet, c.Loaded = &fleet, &loaded
	return c
}

func (c comparison) settingsChange() bool {
	before, after := c.base.Settings, c.Fleet.Settings
	before.Policy = after.Policy
	return before != after || RulesChange(c.base.Settings, after)
}

// request asks for a plan of what differs, within the part of the fleet that the loop follows.
func (c comparison) request() sync.Request {
	request := c.Request()
	request.UnrunPolicy = c.unrun
	// A setting can touch any task: a shorter prune.keep deletes retired ones.
	if c.settingsChange() {
		return request
	}
	keys := c.keys
	if request.Narrowed {
		keys = slices.DeleteFunc(slices.Clone(keys), func(key manifest.Key) bool {
			_, followed := slices.BinarySearchFunc(request.Keys, key, manifest.Key.Compare)
			return !followed
		})
	}
	request.Partial, request.Keys = true, keys
	return request
}
