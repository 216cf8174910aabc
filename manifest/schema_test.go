package manifest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/manifest"
)

// validator checks each document of a file, as an editor would: with the schema as JSON.
func validator(t *testing.T, schema *jsonschema.Schema) func(content string) error {
	t.Helper()
	var published jsonschema.Schema
	text, err := json.Marshal(schema)
	if err := errors.Join(err, json.Unmarshal(text, &published)); err != nil {
		t.Fatal(err)
	}
	resolved, err := published.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return func(content string) error {
		for stream := yaml.NewDecoder(strings.NewReader(content)); ; {
			var document any
			if err := stream.Decode(&document); errors.Is(err, io.EOF) {
				return nil
			}
			text, err := json.Marshal(document)
			if err := errors.Join(err, json.Unmarshal(text, &document), resolved.Validate(document)); err != nil {
				return err
			}
		}
	}
}

func TestTheSchemasAndTheLoaderAgree(t *testing.T) {
	checks := map[string]func(string) error{"a.yaml": validator(t, manifest.Schema()), manifest.ConfigFile: validator(t, manifest.ConfigSchema())}
	object := func(kind, spec string) string {
		return "apiVersion: ax.io/v1alpha1\nkind: " + kind + "\nmetadata: {name: a}\nspec: " + spec
	}
	for content, valid := range map[string]bool{
		object("Task", "{command: [sleep, 10], debug: 'true', config: {a: [1, {b: 2}]}, session_id: s}\nstatus: {any: thing}"): true,
		object("Task", "{comand: [a]}"):                                                                false,
		object("Task", "{command: a}"):                                                                 false,
		object("Task", "{debug: maybe}"):                                                               false,
		object("Task", "{gateway: a}"):                                                                 false,
		object("Task", "{env: [{value: a}]}"):                                                          false,
		object("Task", "{listeners: []}"):                                                              false,
		object("Job", "{}"):                                                                            false,
		object("Gateway", "{egress: {allowlist: {hosts: [{host: a.org}]}}}"):                           true,
		object("Gateway", "{egress: [{http: {hostnames: [a.org], ports: {all: {}}}}]}"):                true,
		object("Gateway", "{egress: {allowlist: {hosts: [a.org]}}}"):                                   false,
		object("Gateway", "{listeners: [{port: 70000}]}"):                                              false,
		object("Model", "{provider: google, model: m, secretKey: k}"):                                  true,
		object("Model", "{provider: google, model: m, secretKey: {name: n, key: k}}"):                  true,
		object("Workspace", "{mcp: [{name: a, command: b}]}"):                                          true,
		"tasks: [{match: {name: a}, matrix: {count: 2, shard: [a, b]}}]":                               true,
		"tasks: [{match: {name: a}, matrix: {shard: 2}}]":                                              false,
		"tasks: [{idleSuspend: 1m}]":                                                                   false,
		"defaults: {runner: other}":                                                                    false,
		"vars: {A: {required: true}}":                                                                  true,
		"vars: {A: [1]}":                                                                               false,
		"gateways: [{match: {name: a}, extends: [b], add: [a.org]}]":                                   true,
		"gateways: [{match: {name: a}, add: a.org}]":                                                   false,
		"gateways: [{add: [a.org]}]":                                                                   false,
		"environments: {x: {defaults: {image: a}, rollout: {first: 2}, policy: {freezes: []}}}":        true,
		"environments: {x: {tasks: [{match: {}, imag: a}]}}":                                           false,
		"environments: {x: {policy: {signedBy: []}}}":                                                  false,
		"apiVersion: axsync.io/v1\nkind: Settings\nspec: {tasks: [{match: {}, agent: {maxTurns: 2}}]}": true,
		settings("a/s", "gateways: [{match: {}, add: [a.org]}]"):                                       true,
		settings("a/s", "defaults: {}"):                                                                false,
		object("Settings", "{}"):                                                                       false,
		"apiVersion: ax.io/v1alpha1\nkind: Task":                                                       false,
		"rollout: {max_wave: 5}":                                                                       true,
	} {
		file := manifest.ConfigFile
		if strings.HasPrefix(content, "apiVersion") {
			file = "a.yaml"
		}
		loaded := manifest.NewLoader(manifest.Options{Env: "x"}).Load(fstest.MapFS{file: {Data: []byte(content)}})
		if err := checks[file](content); (err == nil) != valid || (len(loaded.Errors) == 0) != valid {
			t.Errorf("%s\nwant valid: %t; the schema says %v, and the loader %v", content, valid, err, loaded.Errors)
		}
	}
}

func TestTheExamplesFitTheSchemas(t *testing.T) {
	checkManifest, checkConfig := validator(t, manifest.Schema()), validator(t, manifest.ConfigSchema())
	examples, _ := filepath.Glob("../examples/fleet/*.yaml")
	teams, _ := filepath.Glob("../examples/teams/*/*.yaml")
	examples = append(append(examples, teams...), "../examples/teams/axsync.yaml")
	if len(teams) == 0 {
		t.Fatal("found no examples")
	}
	inManual := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	for _, file := range append(examples, "../docs/configuration.md", "../docs/manifests.md", "../docs/getting-started.md") {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts := [][][]byte{{nil, content}}
		if filepath.Ext(file) == ".md" {
			texts = inManual.FindAllSubmatch(content, -1)
		}
		for _, text := range texts {
			check := checkConfig
			if bytes.Contains(text[1], []byte("apiVersion:")) {
				check = checkManifest
			}
			if err := check(string(text[1])); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}
