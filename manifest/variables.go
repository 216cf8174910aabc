package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/axsync/axsync/launch"
)

// scope is everything besides a file's content that decides what the file means.
type scope struct {
	variables map[string]Variable
	// atespace is the one that the command line demands, if any.
	atespace string
	// baseURLs holds the providers that axsync.yaml gives an address.
	baseURLs   map[string]string
	registries map[string]registryAddresses
	// matrices changes with the Settings documents, and the files that this affects are read again.
	matrices  matrices
	probe     *probe
	allowance *Allowance
}

func (s *scope) equal(other *scope) bool {
	return s.atespace == other.atespace && maps.Equal(s.variables, other.variables) && maps.Equal(s.baseURLs, other.baseURLs) &&
		maps.Equal(s.registries, other.registries) && reflect.DeepEqual(s.matrices.bySource[Key{}], other.matrices.bySource[Key{}])
}

// textUse is where text ends up, which decides what its variables may be.
type textUse int

const (
	// asWord is a name, an image, a host, a URL or a path: plans show it, and no shell sees it.
	asWord textUse = iota
	asFreeText
	asArgument
	asEnvValue
)

const (
	variableName = `[A-Za-z_][A-Za-z0-9_]*`
	variableRule = "use letters, digits and _, with no digit first"
	// undeclaredFix is completed once the file's undeclared variables are all known.
	undeclaredFix = "write $${ to keep the text as it is, or declare under vars in " + ConfigFile + " or with --var: "
	// maxNamesInFix bounds that list.
	maxNamesInFix = 20
)

var (
	isVariableName = regexp.MustCompile(`^` + variableName + `$`).MatchString
	placeholder    = regexp.MustCompile(`\$\$\{|\$\{` + variableName + `\}`)
)

func (v value) word() string { return v.expand(asWord) }

func (v value) freeText() string { return v.expand(asFreeText) }

// argument reads text that becomes one argument of a process.
func (v value) argument(use textUse) string {
	text := v.expand(use)
	v.checkExecSize(len(text))
	return text
}

func (v value) arguments(use textUse) []string {
	var arguments []string
	for _, item := range v.list() {
		arguments = append(arguments, item.asTyped().argument(use))
	}
	return arguments
}

func (v value) checkExecSize(size int) {
	if size >= maxArgumentBytes {
		v.fail("is over Linux's limit of 128 KiB for one argument or variable", "put the text in a Workspace file")
	}
}

func (v value) expand(use textUse) string {
	text := v.literal()
	v.noteLiteral(KeyIn(text))
	if strings.Contains(text, "${") && !v.d.verbatim {
		text = v.substitute(text, use)
	}
	if strings.Contains(text, "\x00") {
		v.fail("holds a NUL character", "")
	}
	return text
}

func (v value) substitute(text string, use textUse) string {
	var undeclared []string
	inserted := 0
	result := placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		name := match[2 : len(match)-1]
		variable, declared := v.d.variables[name]
		own, fromMatrix := v.d.member.variable(name)
		if fromMatrix {
			variable, declared = Variable{Value: own}, true
		}
		if !declared {
			if use == asWord || use != asFreeText && match == text {
				undeclared = append(undeclared, match)
				v.d.undeclared = append(v.d.undeclared, name)
			}
			return match
		}
		inserted += len(variable.Value)
		v.d.expandedBytes += len(variable.Value)
		if inserted > launch.MaxSpecBytes || v.d.expandedBytes > maxExpandedBytes || !v.d.allowance.spend(len(variable.Value)) {
			v.fail("is too large once its variables are replaced", "")
			return match
		}
		if !fromMatrix && !v.admit(name, variable, use) {
			return match
		}
		if !variable.Secret {
			v.noteLiteral(KeyIn(variable.Value))
		}
		return variable.Value
	})
	if len(undeclared) > 0 {
		problem := "uses " + strings.Join(undeclared, " and ") + ", which is not declared"
		if use == asArgument {
			// The program may be a shell, or expand the text by itself.
			v.warn(problem+", so the program gets that very text", undeclaredFix)
		} else {
			v.fail(problem, undeclaredFix)
		}
	}
	return result
}

// admit reports whether the variable may be written here, and notes where it went.
func (v value) admit(name string, variable Variable, use textUse) bool {
	switch {
	case variable.isMissing:
		v.fail(fmt.Sprintf("uses ${%s}, which is required and has no value", name), fmt.Sprintf("export it, and pass --var %s", name))
		return false
	case !utf8.ValidString(variable.Value):
		v.fail(fmt.Sprintf("uses ${%s}, whose value is not UTF-8", name), "")
		return false
	case use == asEnvValue:
		v.d.variablesInEnv = append(v.d.variablesInEnv, name)
	case variable.Secret && use == asWord:
		v.fail(fmt.Sprintf("cannot use ${%s}: a variable taken from the environment is a secret, and plans show this field", name),
			fmt.Sprintf("if it is no secret, pass --var %s=VALUE", name))
		return false
	case variable.Secret:
		v.d.sensitive = true
	}
	return true
}

// finish names all of the file's undeclared variables in each fix, so one edit is enough.
func (d *decoder) finish() findings {
	names := distinct(d.undeclared)
	for _, diagnostics := range [][]Diagnostic{d.errors, d.warnings} {
		for i := range diagnostics {
			if diagnostics[i].Fix == undeclaredFix {
				diagnostics[i].Fix += strings.Join(names[:min(len(names), maxNamesInFix)], ", ")
			}
		}
	}
	return d.findings
}

func distinct(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}
