package manifest

import (
	"cmp"
	_ "crypto/sha256" // The image parser checks only digests whose hash is linked in.
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	lru "github.com/hashicorp/golang-lru/v2"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/axsync/axsync/launch"
)

// modelVariable is the env variable by which a Task chooses its Model.
const modelVariable = "AX_MODEL"

// taskSpec is what a Task's own manifest decides.
type taskSpec struct {
	// launch lacks the profile, the Workspaces and the Model.
	launch   launch.Spec
	profile  profile
	bindings []binding
	gateway  reference
	model    reference
	suspend  bool
	ownHash  string
}

// profile is an image and a size. The zero value says nothing about either.
type profile struct {
	image  string
	limits launch.Limits
}

func (p profile) limitsOrDefault() launch.Limits {
	return launch.Limits{
		CPUMillis:   cmp.Or(p.limits.CPUMillis, launch.DefaultLimits.CPUMillis),
		MemoryBytes: cmp.Or(p.limits.MemoryBytes, launch.DefaultLimits.MemoryBytes),
	}
}

type binding struct {
	workspace  reference
	path, goal string
}

func (v value) task(key Key, uid string) *taskSpec {
	f := v.fields("image", "command", "commands", "env", "resources", "profile", "workspace", "workspaces",
		"gateway", "suspend", "debug", "config", "goal", "sessionId")
	t := &taskSpec{
		launch: launch.Spec{
			Atespace: key.Atespace,
			Name:     key.Name,
			Command:  f.either("command", "commands").command(),
			Goal:     f.get("goal").fields("text").get("text").argument(asFreeText),
			Config:   f.get("config").jsonObject(),
			Debug:    f.get("debug").boolean(),
		},
		profile:  taskProfile(f),
		bindings: f.either("workspaces", "workspace").bindings(),
		gateway:  f.get("gateway").namedReference(),
		suspend:  f.get("suspend").boolean(),
	}
	t.launch.Env, t.model = f.get("env").env()
	if v.d.member != nil {
		t.launch.Env = v.d.member.withValues(t.launch.Env)
	}
	// An export carries the session that AX's server filled in.
	if session := f.get("sessionId").argument(asWord); session != uid {
		t.launch.SessionID = session
	}
	t.ownHash = t.hash()
	return t
}

func (t *taskSpec) hash() string {
	own := t.launch
	own.Image, own.Limits = t.profile.image, t.profile.limitsOrDefault()
	for _, b := range t.bindings {
		own.Workspaces = append(own.Workspaces,
			launch.Binding{Path: b.path, Goal: b.goal, Workspace: &launch.Workspace{Name: b.workspace.name}})
	}
	hash, _ := own.Measure()
	return hash
}

func (v value) command() []string {
	if v.is(yaml.ScalarNode) {
		v.wants(yaml.SequenceNode, `give the program, then its arguments; for a shell line write [sh, -c, "…"]`)
	}
	command := v.arguments(asArgument)
	if len(command) > 0 && command[0] == "" {
		v.fail("starts with an empty program name", "")
	}
	return command
}

func (v value) env() (env map[string]string, model reference) {
	items := v.list()
	if len(items) > 0 {
		env = make(map[string]string, len(items))
	}
	for _, item := range items {
		f := item.fields("name", "value")
		nameField, valueField := f.get("name").required(), f.get("value").asTyped()
		variable, text := nameField.envName(), valueField.expand(asEnvValue)
		valueField.checkExecSize(len(variable) + len("=") + len(text))
		valueField.noteEnvLiteral(variable)
		if _, repeated := env[variable]; repeated {
			nameField.warn("repeats an earlier name, whose value is dropped", "keep one")
		}
		env[variable] = text
		if variable == modelVariable {
			model = reference{name: valueField.word(), at: valueField.position(), hidden: true}
		}
	}
	return env, model
}

func (v value) envName() string {
	variable := v.word()
	switch {
	case v.isSet() && variable == "", strings.ContainsFunc(variable, func(r rune) bool { return r <= ' ' || r > '~' || r == '=' }):
		v.fail(`must be printable ASCII with no space or "="`, "")
	case strings.HasPrefix(variable, launch.EnvPrefix):
		v.fail("starts with "+launch.EnvPrefix+", which is reserved", "")
	}
	return variable
}

func taskProfile(spec fields) profile {
	if block := spec.get("profile"); block.isSet() {
		spec.either("profile", "image")
		spec.either("profile", "resources")
		return block.profile()
	}
	return profileIn(spec)
}

func (v value) profile() profile { return profileIn(v.fields("image", "resources")) }

func profileIn(f fields) profile {
	resources := f.get("resources").fields("requests", "limits")
	resources.get("requests").fields("cpu", "memory")
	limits := resources.get("limits").fields("cpu", "memory")
	p := profile{image: f.get("image").image(), limits: launch.Limits{
		CPUMillis:   limits.get("cpu").quantity(resource.Milli, 999_999, "below 1000 cores, such as 500m or 2"),
		MemoryBytes: limits.get("memory").quantity(0, 1<<50, "at most 1Pi, such as 512Mi or 4Gi"),
	}}
	if memory := p.limits.MemoryBytes; memory > 0 && memory < 1<<20 {
		limits.get("memory").warn("is less than 1Mi", "mebibytes are written Mi; m means thousandths of a byte")
	}
	return p
}

// ParseQuantity reads a Kubernetes quantity, unless its arithmetic would take long.
func ParseQuantity(text string) (amount resource.Quantity, ok bool) {
	if !isCheapNumber(text) {
		return amount, false
	}
	amount, err := resource.ParseQuantity(text)
	return amount, err == nil
}

// quantity reads a Kubernetes quantity in units of scale, rounded up.
func (v value) quantity(scale resource.Scale, highest int64, bounds string) int64 {
	if !v.isSet() {
		return 0
	}
	if amount, ok := ParseQuantity(v.word()); ok && amount.Sign() > 0 && amount.Cmp(*resource.NewScaledQuantity(highest, scale)) <= 0 {
		return amount.ScaledValue(scale)
	}
	v.fail("must be a quantity above zero and "+bounds, "")
	return 0
}

// validImages has the last that passed. Tasks share images, and parsing one costs as much as the rest of a Task.
var validImages, _ = lru.New[string, string](256) // It fails only for a size below one.

func (v value) image() string {
	image := v.word()
	if image == "" {
		if v.isSet() && v.node.Value != "" {
			v.fail("is empty once its variables are replaced", "")
		}
		return ""
	}
	if known, isValid := validImages.Get(image); isValid {
		return known
	}
	if len(image) > maxImageLength {
		v.fail(fmt.Sprintf("is longer than %d characters", maxImageLength), "")
	} else if _, err := name.ParseReference(image); err != nil {
		// The parser's message repeats the text, which may hold a password.
		if strings.Contains(image, "@sha256:") {
			v.fail("is not a valid image reference with a digest", "a digest is sha256: and 64 hexadecimal digits; a tag works too")
		} else {
			v.fail("is not a valid image reference", "write registry/repository:tag, with the repository in lowercase")
		}
	} else {
		validImages.Add(image, image)
	}
	return image
}

// bindings reads the list of the older schemas, or the single binding of the newer ones.
func (v value) bindings() []binding {
	if !v.isSet() {
		return nil
	}
	if v.name == "workspace" {
		f := v.fields("name", "path")
		return []binding{{workspace: f.get("name").required().reference(), path: f.get("path").bindingPath(launch.DurableDir)}}
	}
	var bindings []binding
	names, paths := map[string]bool{}, map[string]bool{}
	for _, item := range v.list() {
		f := item.fields("name", "path", "goal")
		b := binding{workspace: f.get("name").required().reference(), goal: f.get("goal").argument(asFreeText)}
		b.path = f.get("path").bindingPath(path.Join(launch.DurableDir, b.workspace.name))
		f.get("name").unique(b.workspace.name, names)
		f.get("path").unique(b.path, paths)
		bindings = append(bindings, b)
	}
	if len(bindings) > 1 {
		// Only the first place has a meaning: it is the working directory.
		slices.SortFunc(bindings[1:], func(a, b binding) int { return cmp.Compare(a.path, b.path) })
	}
	return bindings
}

// unique reports text that an earlier item of the same list has taken.
func (v value) unique(text string, taken map[string]bool) {
	if taken[text] && text != "" {
		v.fail(quote(text)+" is used twice", "")
	}
	taken[text] = true
}
