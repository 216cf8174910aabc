package manifest

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ReadPolicy reads an operator's file: what axsync.yaml has under policy, with or without that
// key. It gives no default warnings, which are the repository's. The diagnostics are all errors.
func ReadPolicy(name string, content []byte) (*Policy, []Diagnostic) {
	d := &decoder{file: name, scope: &scope{}, subject: "a policy", verbatim: true}
	var err error
	if len(content) > maxFileBytes {
		err = errTooLarge
	}
	root := d.onlyDocument(content, err)
	if slices.ContainsFunc(root.entries(), func(e entry) bool { return e.key.Value == "policy" }) {
		root = root.fields("policy").get("policy")
	}
	policy := readPolicy(root, root.child(nil, "", ""), Promotion{}, true)
	if len(d.errors) == 0 && !root.isSet() {
		// A file that was cut off or never filled must not pass for one that allows everything.
		d.add(errorAt(Position{File: name}, "the file holds no policy", "write {} for a policy with no rules"))
	}
	return policy, sorted(d.errors)
}

// readPolicy reads a policy, with what an environment adds to it.
func readPolicy(v, environment value, after Promotion, noDefaultWarnings bool) *Policy {
	added := environment.fields("rules", "exemptions", "freezes")
	f := v.fields("rules", "builtin", RuleAllowedHosts, RuleAllowedRegistries, RuleBudgets, "exemptions", "approvers", "freezes", "signedBy", RuleOwners)
	p := &Policy{
		FormatVersion:     PolicyFormatVersion,
		NoDefaultWarnings: noDefaultWarnings,
		AllowedHosts:      f.get(RuleAllowedHosts).words(value.hostPattern),
		AllowedRegistries: f.get(RuleAllowedRegistries).words(value.registryPrefix),
		Approvers:         f.get("approvers").someWords(value.approver),
		SignedBy:          f.get("signedBy").someWords(value.publicKey),
		Owners:            readNamed(value.owner, f.get(RuleOwners)),
		After:             after,
		Budgets:           readNamed(value.budget, f.get(RuleBudgets)),
		Rules:             readNamed(value.rule, f.get("rules"), added.get("rules")),
		Freezes:           readNamed(value.freeze, f.get("freezes"), added.get("freezes")),
	}
	p.Exemptions = readNamed(p.readExemption, f.get("exemptions"), added.get("exemptions"))
	p.readLevels(f)
	conditions := 0
	for _, rule := range p.Rules {
		conditions += len(rule.Expression)
	}
	if conditions > maxConditionsBytes {
		v.fail(fmt.Sprintf("has more than %d KiB of conditions", maxConditionsBytes>>10), "put long lists of hosts in allowedHosts")
	}
	p.seal()
	return p
}

// readNamed joins lists whose items must all differ in name.
func readNamed[T any](read func(item value, names map[string]bool) T, lists ...value) (items []T) {
	names := map[string]bool{}
	for _, v := range lists {
		list := v.list()
		if len(items)+len(list) > maxPolicyItems {
			v.fail(fmt.Sprintf("has more than %d entries", maxPolicyItems), "")
			return nil
		}
		for _, item := range list {
			items = append(items, read(item, names))
		}
	}
	return items
}

func (v value) uniqueName(names map[string]bool) string {
	name := v.required().label()
	v.unique(name, names)
	return name
}

// words reads a set. It is nil only when the field is unset.
func (v value) words(read func(value) string) []string {
	if !v.isSet() {
		return nil
	}
	words := []string{}
	for _, item := range v.list() {
		words = append(words, read(item.required()))
	}
	return distinct(words)
}

// someWords is words for a set that could be read as "all" or as "none" if it were empty.
func (v value) someWords(read func(value) string) []string {
	words := v.words(read)
	if v.is(yaml.SequenceNode) && len(words) == 0 {
		v.fail("is empty", "leave it out")
	}
	return words
}

func (p *Policy) readLevels(policy fields) {
	f := policy.get("builtin").fields(BuiltinRules...)
	for _, rule := range BuiltinRules {
		level := Level(f.get(rule).oneOf(string(LevelOff), string(LevelWarn), string(LevelDeny), string(LevelRequireApproval)))
		if level != "" && level != LevelOff && !slices.Contains(warningRules, rule) && !policy.get(rule).isSet() {
			f.get(rule).fail("has nothing to check", "add "+rule+" beside builtin")
		}
		if level != "" && level != p.Level(rule) {
			if p.Levels == nil {
				p.Levels = map[string]Level{}
			}
			p.Levels[rule] = level
		}
	}
}

func (v value) rule(names map[string]bool) Rule {
	levels := []string{string(LevelDeny), string(LevelWarn), string(LevelRequireApproval)}
	f := v.fields(append([]string{"name", "for", "message", "approvers"}, levels...)...)
	rule := Rule{
		Name:      f.get("name").uniqueName(names),
		For:       Kind(f.get("for").required().oneOf(append([]string{string(KindChange)}, kindNames...)...)),
		Message:   strings.TrimSpace(f.get("message").word()),
		Approvers: f.get("approvers").someWords(value.approver),
	}
	if slices.Contains(BuiltinRules, rule.Name) {
		f.get("name").fail(quote(rule.Name)+" is a built-in rule", "choose another name, or set it under builtin")
	}
	if levels = slices.DeleteFunc(levels, func(level string) bool { return !f.get(level).isSet() }); len(levels) != 1 {
		v.fail("needs exactly one of deny, warn and requireApproval", "give it a condition in CEL, in quotes")
		return rule
	}
	field := f.get(levels[0]).required()
	rule.Level, rule.Expression, rule.Position = Level(levels[0]), strings.TrimSpace(field.word()), field.position()
	if len(rule.Expression) > maxExpressionBytes {
		field.fail(fmt.Sprintf("is longer than %d KiB", maxExpressionBytes>>10), "split the rule")
	} else {
		rule.Spans = field.spans(rule.Expression)
	}
	if rule.Approvers != nil && rule.Level != LevelRequireApproval {
		f.get("approvers").fail("has no effect, since nobody can approve past "+levels[0], "write requireApproval in place of "+levels[0])
	}
	return rule
}

func (p *Policy) readExemption(v value, names map[string]bool) Exemption {
	f := v.fields("name", "rule", "match", "reason", "expires")
	match := f.get("match").required().fields("kind", "name", "atespace", "labels")
	e := Exemption{
		Name:   f.get("name").uniqueName(names),
		Rule:   f.get("rule").required().word(),
		Match:  selectorIn(match),
		Reason: f.get("reason").required().word(),
	}
	e.Match.Kind = Kind(match.get("kind").oneOf(kindNames...))
	if f.get("expires").isSet() {
		e.Expires = f.get("expires").moment(time.UTC, true)
	}
	isRule := func(rule Rule) bool { return rule.Name == e.Rule }
	if e.Rule != "" && !slices.Contains(BuiltinRules, e.Rule) && !slices.ContainsFunc(p.Rules, isRule) {
		known := slices.Clone(BuiltinRules)
		for _, rule := range p.Rules {
			known = append(known, rule.Name)
		}
		f.get("rule").fail(quote(e.Rule)+" is no rule of this file", cmp.Or(DidYouMean(e.Rule, known), "only the file that has a rule can exempt from it, and only the environment that adds one"))
	}
	return e
}

func (v value) budget(atespaces map[string]bool) Budget {
	f := v.fields("atespace", "tasks", "cpu", "memory")
	b := Budget{Atespace: f.get("atespace").namePattern(), Position: v.position()}
	f.get("atespace").unique(b.Atespace, atespaces)
	if tasks := f.get("tasks"); tasks.isSet() {
		b.Tasks = new(int64(tasks.integer(0, math.MaxInt32)))
	}
	if cpu := f.get("cpu"); cpu.isSet() {
		b.CPUMillis = new(cpu.quantity(resource.Milli, 1e12, "at most a billion cores, such as 64"))
	}
	if memory := f.get("memory"); memory.isSet() {
		b.MemoryBytes = new(memory.quantity(0, 1<<60, "at most 1Ei, such as 256Gi"))
	}
	if b.Tasks == nil && b.CPUMillis == nil && b.MemoryBytes == nil {
		v.fail("needs tasks, cpu or memory", "")
	}
	return b
}

func (v value) hostPattern() string {
	pattern := strings.ToLower(v.word())
	if _, err := ParseHostPattern(pattern); err != nil {
		v.fail("is not a host pattern: "+err.Error(), "write example.com, *.example.com or **.example.com, with or without :PORT")
	}
	return pattern
}

var isRepositoryPath = regexp.MustCompile(`^[a-z0-9][-a-z0-9.]*(:\d+)?(/[a-z0-9][-\w.]*)*$`).MatchString

func (v value) registryPrefix() string {
	prefix := strings.TrimSuffix(strings.ToLower(v.word()), "/")
	host, _, _ := strings.Cut(prefix, "/")
	if !isRepositoryPath(prefix) || !strings.ContainsAny(host, ".:") && host != "localhost" {
		v.fail("must be a registry's host, with or without a path", "write registry.example.com/team, with no scheme, tag or *")
	}
	return prefix
}

var isApprover = regexp.MustCompile(`^[a-z0-9][-\w]*(\[bot\]|/[-\w.]+)?$`).MatchString

func (v value) approver() string {
	name := strings.ToLower(strings.TrimPrefix(v.word(), "@"))
	if !isApprover(name) {
		v.fail("must be a GitHub user, or a team as ORG/TEAM", "")
	}
	return name
}

func (v value) publicKey() string {
	text := strings.TrimSpace(v.word())
	var valid bool
	if strings.HasPrefix(text, "-----BEGIN PGP PUBLIC KEY BLOCK-----") {
		keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(text))
		valid = err == nil && len(keys) > 0 && strings.Count(text, "-----BEGIN") == 1
	} else {
		_, _, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
		valid = err == nil && options == nil && !strings.Contains(text, "\n")
	}
	if !valid {
		v.fail("is not one public key", "give the line of an SSH .pub file, or the output of gpg --armor --export in a | block")
	}
	return text
}
