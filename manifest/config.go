package manifest

import (
	"errors"
	"io/fs"
	"maps"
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
	// taskEntries starts with the defaults.
	taskEntries     []taskEntry
	hasDependencies bool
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
	return d.onlyDocument(content, readErr).fields("fleet", "exclude", "vars", "environments", "defaults", "tasks", "prune",
		"providers", "registries", "egress", "rollout", "policy")
}

// onlyDocument opens the file's one document. If it cannot, it reports why and gives an unset value.
func (d *decoder) onlyDocument(content []byte, readErr error) value {
	d.lines = sync.OnceValue(func() [][]rune { return splitLines(content) })
	root := value{d: d, anchor: &yaml.Node{}}
	if readErr != nil {
		d.add(unreadable(d.file, readErr))
	} else if err := eachDocument(content, func(node *yaml.Node) {
		if root.isSet() {
			d.root(node).fail("is a second one, and "+d.file+" holds only one", "put manifests in other files")
			return
		}
		root = d.root(node)
	}); err != nil {
		d.add(unreadableYAML(d.file, err))
	}
	return root
}

func parseConfig(content []byte, readErr error, options Options) *config {
	c := &config{scope: &scope{
		variables: map[string]Variable{}, atespace: options.Atespace, baseURLs: map[string]string{}, registries: map[string]registryAddresses{},
		probe: options.probe,
	}}
	d := &decoder{file: ConfigFile, scope: c.scope}
	f := d.configFields(content, readErr)
	c.unusable = len(d.errors) > 0 && !f.of.is(yaml.MappingNode)
	if options.Atespace != "" && !egress.IsLabel(options.Atespace) {
		d.add(errorAt(Position{}, "the atespace "+quote(options.Atespace)+" is not a valid name", labelRule))
	}
	c.settings = readSettings(f)
	c.selection.exclude = f.get("exclude").pathPatterns()
	maps.Copy(c.scope.variables, f.get("vars").variables())
	if !c.unusable {
		c.readEnvironments(f.get("environments"), options.Env)
	}
	maps.Copy(c.scope.variables, options.Vars)
	if !c.unusable {
		c.readTaskEntries(f.get("defaults"), f.get("tasks"))
		f.get("registries").each(c.readRegistry)
		f.get("providers").each(c.readProvider)
	}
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
		variables[key.node.Value] = Variable{Value: item.asTyped().literal()}
	})
	return variables
}

func (c *config) readEnvironments(v value, chosen string) {
	var names []string
	v.each(func(key, item value) {
		name := key.node.Value
		if !egress.IsLabel(name) {
			key.fail("is not a valid name", labelRule)
		}
		names = append(names, name)
		f := item.fields("vars", "include")
		variables, include := f.get("vars").variables(), f.get("include").pathPatterns()
		if f.get("include").is(yaml.SequenceNode) && len(f.get("include").node.Content) == 0 {
			f.get("include").fail("is empty", "leave it out to include every file")
		}
		if name == chosen {
			maps.Copy(c.scope.variables, variables)
			c.selection.include = include
		}
	})
	choices := "pass --env with one of: " + strings.Join(distinct(names), ", ")
	switch {
	case slices.Contains(names, chosen), chosen == "" && names == nil:
		return
	case names == nil && egress.IsLabel(chosen):
		v.d.add(warningAt(Position{}, "no environments are declared, so "+quote(chosen)+" only names the owner of the tasks", ""))
		return
	case names == nil:
		v.d.add(errorAt(Position{}, "the environment "+quote(chosen)+" is not a valid name", labelRule))
	case chosen == "":
		v.fail("are declared, and none is chosen", choices)
	default:
		v.fail("has no "+quote(chosen), choices)
	}
	c.unusable = true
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
