package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/launch"
)

// PolicyFormatVersion is the version of a Policy's JSON.
const PolicyFormatVersion = 1

// Policy is a policy as written, checked except for its CEL. Nobody edits one.
// Its JSON is stored, so keys keep their names, and a new one is omitted when empty.
type Policy struct {
	FormatVersion int `json:"formatVersion"`
	// Digest is equal for equal meaning, and empty when nothing is configured.
	Digest string `json:"digest,omitempty"`
	// NoDefaultWarnings leaves off the built-in rules that warn unless told otherwise.
	NoDefaultWarnings bool `json:"noDefaultWarnings,omitempty"`
	// Levels holds the built-in rules that are not at their default. See Level.
	Levels map[string]Level `json:"levels,omitempty"`
	// AllowedHosts and AllowedRegistries allow everything when nil, and nothing when empty.
	AllowedHosts      []string    `json:"allowedHosts,omitzero"`
	AllowedRegistries []string    `json:"allowedRegistries,omitzero"`
	Budgets           []Budget    `json:"budgets,omitempty"`
	Rules             []Rule      `json:"rules,omitempty"`
	Exemptions        []Exemption `json:"exemptions,omitempty"`
	// Approvers are those of every rule that names none.
	Approvers []string `json:"approvers,omitempty"`
	Freezes   []Freeze `json:"freezes,omitempty"`
	// SignedBy holds public keys: armored GPG, or SSH as in authorized_keys.
	SignedBy []string `json:"signedBy,omitempty"`
	Owners   []Owner  `json:"owners,omitempty"`
	// After is the environment's. It is here so that it stays in force as a rule does.
	After Promotion `json:"after,omitzero"`
}

// Level is what a broken rule does.
type Level string

// The levels. Only a built-in rule can be off.
const (
	LevelOff             Level = "off"
	LevelWarn            Level = "warn"
	LevelDeny            Level = "deny"
	LevelRequireApproval Level = "requireApproval"
)

// The names of the built-in rules.
const (
	RuleAnyHost           = "anyHost"
	RuleDebug             = "debug"
	RuleKeyLiteral        = "keyLiteral"
	RuleAllowedHosts      = "allowedHosts"
	RuleAllowedRegistries = "allowedRegistries"
	RuleBudgets           = "budgets"
)

// RuleOwners names what a Policy's Owners find. It has no level, and no exemption.
const RuleOwners = "owners"

var (
	warningRules = []string{RuleAnyHost, RuleDebug, RuleKeyLiteral}
	// BuiltinRules lists those that have a level.
	BuiltinRules = append([]string{RuleAllowedHosts, RuleAllowedRegistries, RuleBudgets}, warningRules...)
)

// Level returns a built-in rule's level.
func (p *Policy) Level(rule string) Level {
	switch level, isSet := p.Levels[rule]; {
	case isSet:
		return level
	case !slices.Contains(warningRules, rule):
		return LevelDeny
	case p.NoDefaultWarnings:
		return LevelOff
	}
	return LevelWarn
}

// KindChange is what a rule about a plan's changes is for.
const KindChange Kind = "Change"

// Rule is a condition in CEL. Where it is true, the rule is broken.
type Rule struct {
	Name       string   `json:"name"`
	For        Kind     `json:"for"`
	Level      Level    `json:"level"`
	Expression string   `json:"expression"`
	Message    string   `json:"message,omitempty"`
	Approvers  []string `json:"approvers,omitempty"`
	// Position is that of the expression's field, and Spans places the text. See Locate.
	Position
	Spans []Span `json:"spans,omitempty"`
}

// Budget bounds each atespace that its glob matches. A nil bound is none.
type Budget struct {
	Atespace    string `json:"atespace"`
	Tasks       *int64 `json:"tasks,omitempty"`
	CPUMillis   *int64 `json:"cpuMillis,omitempty"`
	MemoryBytes *int64 `json:"memoryBytes,omitempty"`
	Position
}

// Exemption frees objects from one rule of the same Policy.
type Exemption struct {
	Name   string   `json:"name"`
	Rule   string   `json:"rule"`
	Match  Selector `json:"match"`
	Reason string   `json:"reason"`
	// Expires is the first moment at which it no longer holds, or zero.
	Expires time.Time `json:"expires,omitzero"`
}

// UnmarshalJSON refuses another format, whose rules would be misread or lost.
func (p *Policy) UnmarshalJSON(text []byte) error {
	type plain Policy
	if err := json.Unmarshal(text, (*plain)(p)); err != nil {
		return err
	}
	if p.FormatVersion != PolicyFormatVersion {
		return fmt.Errorf("the policy has format %d, and this release reads format %d", p.FormatVersion, PolicyFormatVersion)
	}
	return nil
}

// seal puts the lists in order and sets the digest, which ignores places.
func (p *Policy) seal() {
	slices.SortFunc(p.Rules, func(a, b Rule) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(p.Exemptions, func(a, b Exemption) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(p.Freezes, func(a, b Freeze) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(p.Budgets, func(a, b Budget) int { return cmp.Compare(a.Atespace, b.Atespace) })
	slices.SortFunc(p.Owners, func(a, b Owner) int { return cmp.Compare(a.Name(), b.Name()) })
	meaning := *p
	meaning.Owners = slices.Clone(p.Owners)
	for i := range meaning.Owners {
		meaning.Owners[i].Position = Position{}
	}
	meaning.NoDefaultWarnings, meaning.Rules, meaning.Budgets = false, slices.Clone(p.Rules), slices.Clone(p.Budgets)
	for i := range meaning.Rules {
		meaning.Rules[i].Position, meaning.Rules[i].Spans = Position{}, nil
	}
	for i := range meaning.Budgets {
		meaning.Budgets[i].Position = Position{}
	}
	if text := mustMarshal(meaning); !slices.Equal(text, mustMarshal(Policy{FormatVersion: PolicyFormatVersion})) {
		p.Digest = launch.Digest(text)
	}
}
