package policy

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"

	"github.com/axsync/axsync/manifest"
)

// maxCost bounds one rule on one object, in CEL's units of about one operation.
const maxCost = 1_000_000

// program is a compiled rule.
type program struct {
	*manifest.Rule
	cel.Program
}

// baseEnvironment is built on first use, so a fleet with no rules does not pay for it.
var baseEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	env, err := cel.NewEnv(append(functions(),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true), cel.ExtendedValidations(),
		ext.Strings(ext.StringsVersion(stringsVersion)), ext.Sets(),
	)...)
	if err != nil {
		return nil, err
	}
	return env.Extend(cel.CustomTypeProvider(provider{env.CELTypeProvider(), shapes}))
})

// stringsVersion is the first whose functions count towards the cost.
const stringsVersion = 5

func variableOf(kind manifest.Kind) string { return strings.ToLower(string(kind)) }

func environmentFor(kind manifest.Kind) (*cel.Env, error) {
	base, err := baseEnvironment()
	if err != nil {
		return nil, err
	}
	s := shapes[string(kind)]
	if s == nil {
		return nil, fmt.Errorf("there are no rules for %q", kind)
	}
	return base.Extend(cel.Variable(variableOf(kind), s.celType))
}

// compiler collects the errors of one rule.
type compiler struct {
	rule     *manifest.Rule
	source   common.Source
	problems []manifest.Diagnostic
}

func compile(rule *manifest.Rule) (*program, []manifest.Diagnostic) {
	c := &compiler{rule: rule, source: common.NewTextSource(rule.Expression)}
	env, err := environmentFor(rule.For)
	if err != nil {
		return nil, c.fail(common.NoLocation, err.Error(), "")
	}
	checked, issues := env.CompileSource(c.source)
	if issues.Err() != nil {
		for _, issue := range issues.Errors() {
			message := strings.TrimSuffix(issue.Message, " (in container '')")
			c.fail(issue.Location, message, c.fixFor(message))
		}
		return nil, c.problems
	}
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) {
		c.fail(common.NoLocation, fmt.Sprintf("the condition gives %s, not true or false", result), "compare it with something")
	}
	c.checkConstants(checked.NativeRep())
	c.checkGrowth(checked.NativeRep())
	compiled, err := env.Program(checked, cel.EvalOptions(cel.OptOptimize), cel.CostLimit(maxCost))
	if err != nil {
		c.fail(common.NoLocation, err.Error(), "")
	}
	return &program{rule, compiled}, c.problems
}

func (c *compiler) fail(at common.Location, message, fix string) []manifest.Diagnostic {
	position := c.rule.Position
	if offset, found := c.source.LocationOffset(at); found {
		position = c.rule.Locate(max(0, int(offset)))
	}
	c.problems = append(c.problems, manifest.Diagnostic{
		Severity: manifest.SeverityError, Position: position, Message: "the rule " + c.rule.Name + ": " + message, Fix: fix,
	})
	return c.problems
}

func (c *compiler) fixFor(message string) string {
	if name, found := strings.CutPrefix(message, "undefined field "); found {
		var known []string
		for _, s := range shapes {
			known = append(known, mapped(s.fields, func(f field) string { return f.name })...)
		}
		if name = strings.Trim(name, "'"); !slices.Contains(known, name) {
			if fix := manifest.DidYouMean(name, known); fix != "" {
				return fix
			}
		}
		own := mapped(shapes[string(c.rule.For)].fields, func(f field) string { return f.name })
		return variableOf(c.rule.For) + " has " + strings.Join(own, ", ")
	}
	if strings.HasPrefix(message, "undeclared reference") {
		return fmt.Sprintf("a rule for %s has the one variable %s", c.rule.For, variableOf(c.rule.For))
	}
	return ""
}

// checkConstants finds the slips that types do not: they would fail late, or never match.
func (c *compiler) checkConstants(tree *ast.AST) {
	check := func(argument ast.Expr, try func(ref.Val) ref.Val) {
		if text, isText := argument.AsLiteral().(types.String); isText {
			if err, failed := try(text).(*types.Err); failed {
				c.fail(tree.SourceInfo().GetStartLocation(argument.ID()), err.Error(), "")
			}
		}
	}
	for _, call := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.CallKind)) {
		switch arguments := call.AsCall().Args(); call.AsCall().FunctionName() {
		case quantityFunction:
			check(arguments[0], quantity)
		case withinFunction:
			check(arguments[0], func(pattern ref.Val) ref.Val { return within(types.String(""), pattern) })
		case mayFunction:
			check(arguments[0], func(entry ref.Val) ref.Val {
				if _, _, err := askedBy(entry); err != nil {
					return types.WrapErr(err)
				}
				return entry
			})
		case operators.Equals, operators.NotEquals:
			check(arguments[1], wordOf(tree, arguments[0]))
			check(arguments[0], wordOf(tree, arguments[1]))
		case operators.In:
			for _, element := range arguments[1].AsList().Elements() {
				check(element, wordOf(tree, arguments[0]))
			}
		}
	}
}

// wordOf returns a test of whether the expression can ever have a value.
func wordOf(tree *ast.AST, expression ast.Expr) func(ref.Val) ref.Val {
	return func(word ref.Val) ref.Val {
		selection := expression.AsSelect()
		words := changeWords[selection.FieldName()]
		if words != nil && tree.GetType(selection.Operand().ID()).IsExactType(changeSchema.celType) && !slices.Contains(words, word.Value().(string)) {
			return types.NewErr("%s is never %q, only %s", selection.FieldName(), word.Value(), strings.Join(words, ", "))
		}
		return word
	}
}
