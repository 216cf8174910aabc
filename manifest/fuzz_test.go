package manifest_test

import (
	"testing"
	"testing/fstest"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

func FuzzLoad(f *testing.F) {
	const head = "apiVersion: ax.io/v1alpha1\nmetadata: {name: a}\n"
	f.Add("", head+"kind: Task\nspec: {command: &c [sh, '${A}'], env: [{name: K, value: no}], config: {k: *c}, resources: {limits: {cpu: 2}}}")
	f.Add("vars: {A: b}\ntasks: [{match: {name: '*'}, matrix: {count: 2}}]", head+"kind: Task\nspec: {workspace: {name: a}}\n---\n"+
		head+"kind: Workspace\nspec: {git: [{repo: 'https://example.com/r'}], files: [{path: f}]}")
	f.Add("policy: {rules: [{name: r, for: Task, deny: task.debug}]}", head+"kind: Gateway\nspec: {egress: [{https: {hostnames: ['*.example.com']}}]}\n---\n"+
		head+"kind: Model\nspec: {provider: openai, secretKey: k}")
	f.Fuzz(func(t *testing.T, settings, documents string) {
		result := manifest.NewLoader(manifest.Options{}).Load(fstest.MapFS{
			manifest.ConfigFile: {Data: []byte(settings)}, "a.yaml": {Data: []byte(documents)},
		})
		if (result.Fleet == nil) == (len(result.Errors) == 0) {
			t.Fatalf("fleet %v beside errors %v", result.Fleet, result.Errors)
		}
		if result.Fleet == nil {
			return
		}
		// What loads must reach its runner unchanged.
		for _, task := range result.Fleet.Tasks.All() {
			env := map[string]string{}
			for _, variable := range (launch.Assignment{Spec: task.Launch}).Encode() {
				env[variable.Name] = variable.Value
			}
			assignment, err := launch.Decode(func(name string) string { return env[name] })
			if hash, _ := assignment.Spec.Measure(); err != nil || hash != task.LaunchHash {
				t.Fatalf("%s arrives with hash %s, not %s: %v", task.Key, hash, task.LaunchHash, err)
			}
		}
	})
}
