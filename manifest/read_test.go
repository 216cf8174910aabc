package manifest_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

func TestEncodingsGiveTheSameObjects(t *testing.T) {
	text := "---\n# empty\n---\n" + task("workspace: {name: w}") + gateway("") +
		"kind: Workspace\nmetadata: {name: w}\nspec:\n  files:\n  - path: a\n    content: |\n      é\n      b\n"
	joined := strings.ReplaceAll(text, "---\n", "---\n\ufeff")
	wide := func(order binary.AppendByteOrder, text string) string {
		var encoded []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		return string(encoded)
	}
	loader := manifest.NewLoader(options)
	equal(t, len(loader.Load(files{"a.YML": text}.fs()).Changed), 3)
	for _, variant := range []string{
		strings.ReplaceAll(text, "\n", "\r\n"), "\ufeff" + text, wide(binary.LittleEndian, text),
		joined, wide(binary.LittleEndian, joined), wide(binary.BigEndian, joined),
	} {
		result := loader.Load(files{"a.YML": variant}.fs())
		valid(t, result)
		equal(t, result.Changed, nil)
	}
}

func TestScalarsArriveAsTyped(t *testing.T) {
	for _, scalar := range []string{"no", "1.10", "true", "1234567890123456789", "0x1F", "2020-01-01", "fix-wip"} {
		got := loadTask(t, task("workspace: {name: w}, resources: {limits: {cpu: 2}}, env: [{name: A, value: "+scalar+"}]")+
			workspace("git: [{repo: 'https://example.com/r', branch: "+scalar+"}]")).Launch
		equal(t, []string{got.Env["A"], got.Workspaces[0].Workspace.Git[0].Ref}, []string{scalar, scalar})
		equal(t, got.Limits, launch.Limits{CPUMillis: 2000, MemoryBytes: 512 << 20})
	}
	got := loadTask(t, task("command: [ls, ~], config: {z: 123456789012345678901234567890, a: [1.50, 1e3, 0x10, no, True, ~]}")).Launch
	equal(t, got.Command, []string{"ls", "~"})
	equal(t, string(got.Config), `{"a":[1.5,1000,16,"no",true,null],"z":123456789012345678901234567890}`)
}

func TestVariables(t *testing.T) {
	loader := manifest.NewLoader(options)
	fleet := valid(t, loader.Load(files{"a.yaml": task(
		`command: [sh, -c, 'echo ${HOME} ${n} ${req.url} $${PLAIN} ${PLAIN}'], env: [{name: A, value: '${TOKEN}'}]`)}.fs()))
	got := fleet.Tasks.Get(key(manifest.KindTask, "t")).Launch
	equal(t, got.Command[2], "echo ${HOME} ${n} ${req.url} ${PLAIN} a: [b]")
	equal(t, got.Env["A"], secret)
	equal(t, got.Sensitive, false)
	equal(t, loader.VariablesInEnv(), []string{"TOKEN"})
	for _, text := range []string{
		task("command: [a, '${TOKEN}']"),
		task("workspace: {name: w}") + workspace("files: [{path: a, content: '${TOKEN}'}]"),
		task("") + object("Model", "m", "provider: google, parameters: {a: '${TOKEN}'}"),
	} {
		equal(t, loadTask(t, text).Launch.Sensitive, true)
	}
}

func TestLargeButLegalTasksLoad(t *testing.T) {
	env := ""
	for i := range 40 {
		env += fmt.Sprintf("{name: V%d, value: x},", i)
	}
	name := strings.Repeat("n", 63)
	fleet := valid(t, load(files{"a.yaml": object("Task", name, "workspace: {name: w}, env: ["+env+"]"),
		"b.yaml": workspace("files: [{path: a, content: " + strings.Repeat("x", 100_000) + "}]")}))
	equal(t, len(fleet.Tasks.Get(key(manifest.KindTask, name)).Launch.Env), 40)
}

func TestEqualMeaningHashesAlike(t *testing.T) {
	spellings := []string{
		task("image: example.com/a:1, command: [run], workspaces: [{name: w, path: /workspace/}], resources: {requests: {cpu: 3}}") +
			workspace("git: [{name: origin, repo: 'https://example.com/r.git'}], files: [{path: a}, {path: ./b}], mcp: [{name: s, command: c}]"),
		workspace("setup: {files: [{path: b}, {path: a}], git: [{repo: 'https://example.com/r.git', ref: main, dir: r}]}, mcp: {servers: [{name: s, command: c}]}") +
			"api_version: ax.io/v1alpha1\nkind: Task\nmetadata: {name: t, uid: u}\nstatus: {x: &base {commands: [run], debug: true}}\n" +
			"spec: {<<: *base, debug: false, session_id: u, config: {}, workspace: {name: w}, profile: {image: 'example.com/a:1', resources: {limits: {cpu: 1000m, memory: 0.5Gi}}}}\n",
	}
	gateways := []string{
		allowlist("{host: B.example.com}, {host: a.example.com, port: 80}"),
		gateway("egress: [{http: {hostnames: [a.example.com]}}, {tls_passthrough: {hostnames: [b.example.com], ports: {numbers: ['443']}}}]"),
	}
	models := []string{object("Model", "m", "provider: google, secretKey: k"), object("Model", "m", "provider: google, apiKey: {secretKeyRef: {name: k, key: k}}")}
	for i, text := range spellings {
		fleet := valid(t, load(files{"a.yaml": text, "b.yaml": gateways[i] + models[i]}))
		task := fleet.Tasks.Get(key(manifest.KindTask, "t"))
		got := []string{task.LaunchHash, task.OwnHash, fleet.Workspaces.Get(key(manifest.KindWorkspace, "w")).Digest,
			fleet.Gateways.Get(key(manifest.KindGateway, "g")).Digest, fleet.Models.Get(key(manifest.KindModel, "m")).Digest}
		// These hashes are stored. A release that changed them would restart or rerun every task.
		equal(t, strings.Join(got, " "), "qztep7a2uxmousqp 3xamgmh3y2ppwufg 3ikwmt34mg7retkz kje5cowwc62cbp2g nxturjqguoq6dhm5")
	}
}

func TestOwnHashIgnoresWhatIsShared(t *testing.T) {
	before := loadTask(t, task("workspace: {name: w}")+workspace(""))
	after := loadTask(t, task("workspace: {name: w}")+workspace("profile: {image: example.com/a}")+object("Model", "m", "provider: google"))
	equal(t, after.Launch.Image, "example.com/a")
	equal(t, []bool{before.OwnHash == after.OwnHash, before.LaunchHash == after.LaunchHash}, []bool{true, false})
}

func TestErrors(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	ports := ""
	for port := range 257 {
		ports += fmt.Sprintf("{host: a.com, port: %d},", port+1)
	}
	effects := "effects: {replaceHeaders: [{header: a, credentialUri: 'ate-secret://k8s.io/a/b'}]}"
	for _, c := range []struct{ name, text, want string }{
		{"duplicate key", task("env: [], env: []"), `a.yaml:4:17: error: spec has the duplicate key "env"`},
		{"duplicate object", task("") + task(""), "a.yaml:6:1: error: Task default/t is already defined at a.yaml:1:1"},
		{"two spellings", task("sessionId: a, session_id: a"), "two spellings"},
		{"two schemas", task("image: a/b, profile: {image: a/b}"), "cannot stand beside"},
		{"near version", strings.Replace(task(""), "v1alpha1", "v1alpha", 1), `did you mean "ax.io/v1alpha1"`},
		{"near group", strings.Replace(task(""), "ax.io", "ax.oi", 1), `did you mean "ax.io/v1alpha1"`},
		{"near kind", object("task", "t", ""), `did you mean "Task"`},
		{"near field", task("comand: [a]"), `did you mean "command"`},
		{"namespace", object("Task", "t, namespace: a", ""), `did you mean "atespace"`},
		{"egress on a Task", task("egress: {}"), "Gateway"},
		{"template", task("profile: {ateTemplate: {name: a}}"), "makes each task's template itself"},
		{"list of manifests", "- {apiVersion: ax.io/v1alpha1, kind: Task}", "is a list of manifests"},
		{"long name", object("Task", strings.Repeat("n", 64), ""), "not a valid name"},
		{"missing reference", task("workspace: {name: w2}") + workspace(""), `Workspace default/w2 does not exist (did you mean "w"?)`},
		{"missing set-up Gateway", workspace("setup: {gateway: {name: g}}"), "Gateway default/g does not exist"},
		{"missing Model", task("env: [{name: AX_MODEL, value: hunter2}]"), "AX_MODEL names no Model"},
		{"undeclared env value", task("env: [{name: A, value: '${API_KEY}'}]"), "${API_KEY}, which is not declared (write $${"},
		{"secret in an image", task("image: 'a/${TOKEN}'"), "is a secret"},
		{"secret in a URL", workspace("git: [{repo: 'https://a:${TOKEN}@a.com/r'}]"), "is a secret"},
		{"value read as an alias", task("env: [{name: A, value: *hunter2}]"), "names no anchor"},
		{"value read as a tag", task("env: [{name: A, value: !hunter2 }]"), "YAML tag"},
		{"value cut by a comma", task("env: [{name: A, value: a,hunter2}]"), "comma"},
		{"env name", task("env: [{name: A=hunter2}]"), "printable ASCII"},
		{"reserved env name", task("env: [{name: AXSYNC_LAUNCH_0}]"), "reserved"},
		{"NUL", task(`command: ["a\0"]`), "NUL"},
		{"long argument", task("command: [" + strings.Repeat("x", 128<<10) + "]"), "128 KiB"},
		{"large spec", task("config: {a: " + strings.Repeat("x", launch.MaxSpecBytes) + "}"), "at most 768 KiB"},
		{"placeholder digest", task("image: 'a/b@sha256:TODO'"), "64 hexadecimal"},
		{"huge quantity", task("resources: {limits: {cpu: 1e999999999}}"), "below 1000 cores"},
		{"infinite number", task("config: {a: .inf}"), "JSON cannot carry"},
		{"binding at the root", task("workspace: {name: w, path: /}"), "collides"},
		{"binding over the runner", task("workspace: {name: w, path: /opt}"), "collides with /opt/axsync"},
		{"file in the runner's state", workspace("files: [{path: .axsync/a}]"), "collides"},
		{"branch like a flag", workspace("git: [{repo: 'https://a.com/r', branch: -wip}]"), `cannot start with "-"`},
		{"file outside", workspace("files: [{path: ../x}]"), "must stay inside"},
		{"SSH remote", workspace("git: [{repo: 'git@a.com:r.git'}]"), "SSH"},
		{"IP remote", workspace("git: [{repo: 'https://u:hunter2@10.0.0.1/r'}]"), "no IP or CIDR"},
		{"CIDR", allowlist("{host: 10.0.0.0/8}"), "no IP or CIDR"},
		{"too many rules", allowlist(ports), "256 rules"},
		{"clashing rules", gateway("egress: [{https: {hostnames: [a.com]}}, {http: {hostnames: [a.com], ports: {numbers: [443]}}}]"), "clashes"},
		{"clashing URLs", task("workspace: {name: w}") + workspace("git: [{repo: 'https://a.com/r'}, {repo: 'http://a.com:443/s'}]"), "both in cleartext"},
		{"credential in cleartext", gateway("egress: [{http: {hostnames: [a.com], " + effects + "}}]"), "only in an https rule"},
		{"credential for a wildcard", gateway("egress: [{https: {hostnames: ['*.a.com'], " + effects + "}}]"), "wildcard"},
		{"broken manifest", task("") + "a: [", "invalid YAML"},
		{"broken beyond recognition", "{{{", "invalid YAML"},
		{"templated manifest", task("") + "{{ if .Values.a }}\nb: c", "invalid YAML"},
		{"alias bomb", bomb, "aliases expand"},
		{"alias cycle", "a: &a [*a]", "nests deeper"},
		{"large file", task("") + strings.Repeat("#", 32<<20), "larger than 32 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			result := load(files{"a.yaml": c.text})
			mentions(t, result.Errors, c.want)
			equal(t, result.Fleet == nil, true)
		})
	}
}

func TestAllErrorsComeAtOnce(t *testing.T) {
	result := load(files{"a.yaml": task("debug: maybe, gateway: {name: g}, workspace: {name: w}"), "b.yaml": workspace("x: 1"), "axsync.yaml": "polciy: {}"})
	var got []string
	for _, d := range result.Errors {
		got = append(got, fmt.Sprint(d.File, ":", d.Column))
	}
	equal(t, got, []string{"a.yaml:15", "a.yaml:38", "axsync.yaml:1", "b.yaml:8"})
}

func TestWarnings(t *testing.T) {
	for want, text := range map[string]string{
		`no "google" registry`:    workspace("skills: {registries: [{provider: google}]}"),
		`did you mean "google"`:   object("Model", "m", "provider: gemini"),
		"only the Task's Gateway": workspace("setup: {gateway: {name: g}}") + gateway(""),
		"needs a.com:443":         task("workspace: {name: w}, gateway: {name: g}") + workspace("git: [{repo: 'https://u:hunter2@a.com/r'}]") + allowlist(""),
		"another tool's file":     "{{- if .Values.a }}\napiVersion: apps/v1\nkind: Deployment\n{{- end }}",
	} {
		result := load(files{"a.yaml": text})
		valid(t, result)
		mentions(t, result.Warnings, want)
	}
}
