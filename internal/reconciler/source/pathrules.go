package source

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// pathRule is a line of .gitignore, or one attribute on a line of .gitattributes. It stands in
// for go-git's matchers, which misread ** and [!a], and let an earlier line outrank a later one.
type pathRule struct {
	// dir is where the rule is written, with a slash at its end; it is empty at the top.
	dir, glob string
	// anchored says that glob is for the path below dir, and not for its last name alone.
	anchored, onlyDirs bool
	attribute          string
	// value is empty where a line takes the attribute away.
	value string
}

// The attributes that a rule can set.
const (
	ignoredAttribute = "ignored"
	filterAttribute  = "filter"
	identAttribute   = "ident"
)

// pathRules are in rising rank.
type pathRules []pathRule

func (rules pathRules) valueOf(attribute, name string, isDir bool) string {
	base := path.Base(name)
	for i := len(rules) - 1; i >= 0; i-- {
		rule, subject := &rules[i], base
		if rule.anchored {
			subject = strings.TrimPrefix(name, rule.dir)
		}
		if rule.attribute == attribute && (isDir || !rule.onlyDirs) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return rule.value
		}
	}
	return ""
}

var braces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func (rules pathRules) with(dir, pattern, attribute, value string) pathRules {
	rule := pathRule{attribute: attribute, value: value}
	if dir != "." {
		rule.dir = dir + "/"
	}
	pattern, rule.onlyDirs = strings.CutSuffix(braces.Replace(pattern), "/")
	rule.glob, rule.anchored = strings.TrimPrefix(pattern, "/"), strings.Contains(pattern, "/")
	if strings.HasSuffix(rule.glob, "/**") {
		rule.glob += "/*" // in Git it does not match the directory itself
	}
	if !doublestar.ValidatePattern(rule.glob) {
		return rules
	}
	return append(rules, rule)
}

// withIgnoreFile adds the lines of a file, which are about dir.
func (rules pathRules) withIgnoreFile(file, dir string) pathRules {
	rules = slices.Clip(rules)
	for _, line := range ruleLines(file) {
		if pattern, isNegated := strings.CutPrefix(line, "!"); isNegated {
			rules = rules.with(dir, pattern, ignoredAttribute, "")
		} else {
			rules = rules.with(dir, pattern, ignoredAttribute, "yes")
		}
	}
	return rules
}

// withAttributesFile adds the attributes that change a file between a commit and its checkout.
func (rules pathRules) withAttributesFile(file, dir string) pathRules {
	rules = slices.Clip(rules)
	for _, line := range ruleLines(file) {
		words := strings.Fields(line)
		for i := 1; i < len(words); i++ {
			switch name, value, _ := strings.Cut(words[i], "="); name {
			case filterAttribute:
				rules = rules.with(dir, words[0], name, value)
			case identAttribute:
				rules = rules.with(dir, words[0], name, "yes")
			case "-" + filterAttribute, "!" + filterAttribute, "-" + identAttribute, "!" + identAttribute:
				rules = rules.with(dir, words[0], name[1:], "")
			}
		}
	}
	return rules
}

// ruleLines has no lines for a file that is missing or cannot be read, as in Git.
func ruleLines(file string) (lines []string) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil
	}
	content, _ := os.ReadFile(file)
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " ")
		}
		if line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines
}
