package manifest

import (
	"errors"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
)

// config is axsync.yaml with the command line's options applied.
type config struct {
	findings
	settings  Settings
	scope     *scope
	selection selection
	layer     layer
	// defaults are the settings that every task gets.
	defaults assignments
	// gatewaysAreSound and tasksAreSound say that no error is in a part that has a say in those.
	gatewaysAreSound, tasksAreSound bool
	// unusable says that it is unknown which files make up the fleet.
	unusable bool
}

// readConfigFile returns no content and no error when there is no axsync.yaml.
func readConfigFile(fsys fs.FS) ([]byte, error) {
	if _, err := fs.Lstat(fsys, ConfigFile); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return readLimited(fsys, ConfigFile)
}

func (d *decoder) configFields(content []byte, readErr error) fields {
	d.subject = ConfigFile
	return d.onlyDocument(content, readErr).fields("fleet", "exclude", "vars", "environments", "defaults", "tasks", "gateways", "prune",
		"providers", "prices", "registries", "egress", "rollout", "policy")
}

// onlyDocument opens the file's one document. If it cannot, it reports why and gives an unset value.
func (d *decoder) onlyDocument(content []byte, readErr error) value {
	d.lines = sync.OnceValue(func() [][]rune { return splitLines(content) })
	root := value{d: d, anchor: &yaml.Node{}}
	if readErr != nil {
		d.add(unreadable(d.file, readErr))
	} else if form := disguiseOf(content); form != nil {
		d.add(form.problem(d.file, true))
	} else if err := eachDocument(content, func(node *yaml.Node) {
		if root.isSet() {
			d.root(node).fail("is a second one, and "+d.file+" holds only one", "put manifests in other files")
			return
		}
		root = d.root(node)
	}); err != nil {
		d.add(unreadableYAML(d.file, content, err))
	}
	return root
}

func parseConfig(content []byte, readErr error, options Options) *config {
	c := &config{scope: &scope{
		variables: map[string]Variable{}, atespace: options.Atespace, baseURLs: map[string]string{}, registries: map[string]registryAddresses{},
		probe: options.probe, allowance: options.Allowance,
	}}
	d := &decoder{file: ConfigFile, scope: c.scope}
	var top, environment fields
	opens := d.succeeds(func() {
		top = d.configFields(content, readErr)
		c.unusable = len(d.errors) > 0 && !top.of.is(yaml.MappingNode) || !top.get("environments").checkChoice(options.Env)
		if options.Atespace != "" && !egress.IsLabel(options.Atespace) {
			d.add(errorAt(Position{}, "the atespace "+quote(options.Atespace)+" is not a valid name", labelRule))
		}
		environment = top.get("environments").environment(options.Env)
		c.selection.exclude, c.selection.include = top.get("exclude").pathPatterns(), environment.get("include").includePatterns()
		c.readVariables(top, environment, options)
	})
	if !c.unusable {
		c.gatewaysAreSound = d.succeeds(func() {
			c.layer.readGateways(top.get("gateways"))
			c.layer.readGateways(environment.get("gateways"))
		}) && opens
		c.tasksAreSound = d.succeeds(func() { c.readTaskParts(top, environment) }) && opens
	}
	top.get("prices").prices() // only `usage` needs them, but a mistake shows at once
	c.settings = readSettings(top, environment)
	c.settings.notePromotions(top.get("environments"), options.Env)
	top.get("environments").checkPromotions()
	c.selection.elsewhere = checkOtherEnvironments(top, options.Env)
	if options.CheckPolicy != nil && len(d.errors) == 0 {
		for _, diagnostic := range options.CheckPolicy(c.settings.Policy) {
			d.add(diagnostic)
		}
	}
	c.findings = d.finish()
	return c
}

func (v value) variables() map[string]Variable {
	variables := map[string]Variable{}
	v.each(func(key, item value) {
		if !isVariableName(key.node.Value) {
			key.fail("is not a valid variable name", variableRule)
		}
		if !item.is(yaml.MappingNode) {
			variables[key.node.Value] = Variable{Value: item.asTyped().literal()}
			return
		}
		if !item.fields("required").get("required").boolean() {
			item.fail("has no value", "give it one, or write {required: true}")
		}
		variables[key.node.Value] = Variable{isMissing: true}
	})
	return variables
}

// readTaskParts reads the entries in their rank, and what Workspaces and Models take from the file.
func (c *config) readTaskParts(top, environment fields) {
	c.defaults = slices.Concat(c.layer.readDefaults(top.get("defaults")), c.layer.readDefaults(environment.get("defaults")))
	c.layer.readTasks(top.get("tasks"))
	c.layer.readTasks(environment.get("tasks"))
	c.scope.matrices.replace(c.layer.source, c.layer.matrices())
	top.get("registries").each(c.readRegistry)
	top.get("providers").each(c.readProvider)
}

func (v value) pathPatterns() []string {
	var patterns []string
	for _, item := range v.list() {
		pattern := path.Clean(strings.TrimPrefix(item.required().literal(), "/"))
		if pattern == "." {
			pattern = "**"
		}
		if !doublestar.ValidatePattern(pattern) || Within(pattern, "..") || strings.HasPrefix(pattern, "!") || strings.Contains(pattern, "${") {
			item.fail("is not a valid pattern", `write a path below the root, with *, **, ? or {a,b}, and no "!" or variable`)
		} else {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

func (c *config) readProvider(key, item value) {
	field := item.fields("baseUrl").get("baseUrl").required()
	if !field.isSet() {
		return
	}
	address := strings.TrimRight(field.word(), "/")
	if parsed, err := url.Parse(address); err == nil && (parsed.User != nil || parsed.RawQuery != "") {
		field.fail("cannot hold a user, a password or a query", "give the key in the Model's secretKey")
		return
	}
	if !isLoopbackURL(address) {
		if _, ok := field.remoteEndpoint(address); !ok {
			return
		}
	}
	c.scope.baseURLs[strings.ToLower(key.node.Value)] = address
}
