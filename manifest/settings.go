package manifest

import (
	"cmp"
	"io/fs"
	"time"

	"github.com/axsync/axsync/egress"
)

const (
	defaultPruneKeep = 168 * time.Hour
	maxWaveSize      = 1_000_000
	maxGrowth        = 100
)

// Settings is the part of axsync.yaml that is not already folded into objects. It is comparable.
type Settings struct {
	// Name is empty when axsync.yaml gives none.
	Name string
	// PruneKeep is how long a retired task is kept.
	PruneKeep time.Duration
	// CutOpenConnections asks for a suspend and a resume of the tasks that lose reach.
	CutOpenConnections bool
	Rollout            Rollout
	// Promotes says that other environments come after this one, and wait for up to LongestSoak.
	Promotes    bool
	LongestSoak time.Duration
	// Policy is never nil, and a Loader keeps the pointer while axsync.yaml is unchanged.
	Policy *Policy
}

// Rollout says how restarts are spread over time.
type Rollout struct {
	// Waves is false when all tasks restart at once.
	Waves bool
	// The first wave has First tasks, and each further one Growth times the last, up to MaxWave.
	First, Growth, MaxWave int
	// ReadyTimeout bounds the wait for a wave, and Settle is for how long it must stay Ready.
	ReadyTimeout, Settle time.Duration
}

// DefaultRollout takes 10,000 tasks in 25 waves.
var DefaultRollout = Rollout{Waves: true, First: 1, Growth: 4, MaxWave: 500, ReadyTimeout: 5 * time.Minute, Settle: time.Second}

// ReadSettings reads the settings from axsync.yaml alone, without those of any environment. It needs
// no variable, and so checks only the file's syntax, its top-level fields and the settings themselves.
func ReadSettings(fsys fs.FS) (Settings, []Diagnostic) { return ReadSettingsIn(fsys, "") }

// ReadSettingsIn is ReadSettings with an environment's rollout and policy, if the file declares it.
func ReadSettingsIn(fsys fs.FS, environment string) (Settings, []Diagnostic) {
	d := &decoder{file: ConfigFile, scope: &scope{}}
	top := d.configFields(readConfigFile(fsys))
	settings := readSettings(top, top.get("environments").environment(environment))
	return settings, sorted(d.errors)
}

func readSettings(f, environment fields) Settings {
	f.of.d.verbatim, environment.of.d.verbatim = true, true
	defer func() { f.of.d.verbatim, environment.of.d.verbatim = false, false }()
	settings := Settings{
		Name:               f.get("fleet").literal(),
		PruneKeep:          f.get("prune").fields("keep").get("keep").durationOr(defaultPruneKeep),
		CutOpenConnections: f.get("egress").fields("cutOpenConnections").get("cutOpenConnections").boolean(),
		Rollout:            readRollout(f.get("rollout"), environment.get("rollout")),
		Policy:             readPolicy(f.get("policy"), environment.get("policy"), environment.get("after").promotion(), false),
	}
	if f.get("fleet").isSet() && !egress.IsLabel(settings.Name) {
		f.get("fleet").fail(quote(settings.Name)+" is not a valid name", labelRule)
		settings.Name = ""
	}
	return settings
}

// readRollout takes each field from the environment if that has it.
func readRollout(top, environment value) Rollout {
	known := []string{"waves", "first", "growth", "maxWave", "readyTimeout", "settle"}
	general, own := top.fields(known...), environment.fields(known...)
	r := rolloutOf(general.get)
	if !environment.isSet() {
		return r
	}
	return rolloutOf(func(name string) value {
		if own.get(name).isSet() {
			return own.get(name)
		}
		return general.get(name)
	})
}

func rolloutOf(get func(name string) value) Rollout {
	r := Rollout{
		Waves:        !get("waves").isSet() || get("waves").boolean(),
		First:        cmp.Or(get("first").integer(1, maxWaveSize), DefaultRollout.First),
		Growth:       cmp.Or(get("growth").integer(1, maxGrowth), DefaultRollout.Growth),
		ReadyTimeout: get("readyTimeout").durationOr(DefaultRollout.ReadyTimeout),
		Settle:       get("settle").durationOr(DefaultRollout.Settle),
	}
	r.MaxWave = cmp.Or(get("maxWave").integer(r.First, maxWaveSize), max(r.First, DefaultRollout.MaxWave))
	if r.ReadyTimeout == 0 {
		get("readyTimeout").fail("must be above zero", "to restart all tasks at once, set waves: false")
	}
	return r
}

func (v value) duration() time.Duration { return v.durationOr(0) }

// durationOr returns the fallback for a field that is unset or wrong.
func (v value) durationOr(fallback time.Duration) time.Duration {
	if !v.isSet() {
		return fallback
	}
	duration, err := time.ParseDuration(v.word())
	if err != nil || duration < 0 {
		v.fail("must be a duration of zero or more", "write it in h, m or s, such as 168h for a week")
		return fallback
	}
	return duration
}
