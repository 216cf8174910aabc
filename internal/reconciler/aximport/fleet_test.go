package aximport

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"

	"github.com/axsync/axsync/manifest"
)

func storedTask(name string, env ...envVariable) Stored {
	spec, _ := json.Marshal(taskSpec{Image: "registry.example.com/acme/agent:v1", Env: env})
	return Stored{manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: name}, fmt.Appendf(nil, `{"spec": %s}`, spec)}
}

func TestTextArrivesAsAXHadIt(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r", " ", "\t", "$", "${", "${A}", "}", "#", ": ", "- ", "'", `"`, `\`, "no", "1.10", "~", "<<", "\u0085", "\u2028", "\ufeff", "\x7f", "🙂", "a"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		task := storedTask("a", envVariable{"TEXT", text})
		fleet, err := Convert("acme", []Stored{task})
		if err != nil || fleet.Imported != 1 {
			t.Fatal(err, fleet.Notes)
		}
		if got := manifest.NewLoader(manifest.Options{}).Load(fleet.files).Fleet.Tasks.Get(task.Key).Launch.Env["TEXT"]; got != text {
			t.Fatalf("got %q from\n%s", got, fleet.files["default/tasks/a.yaml"].Data)
		}
	})
}

func TestOnlySecretsBecomeVariables(t *testing.T) {
	for variable, isSecret := range map[envVariable]bool{
		{"SECRET_KEY_BASE", "x"}: true, {"NPM_TOKEN_2", "x"}: true, {"ARGS", "run --password=x"}: true,
		{"DATABASE", "postgres://me:x@db.example.com/a"}: true, {"URL", "https://example.com/?api_key=x"}: true,
		{"MAX_TOKENS", "9"}: false, {"TOKEN_URL", "https://example.com/a/long/path"}: false, {"ARGS", "run --token=$TOKEN"}: false, {"API_KEY", ""}: false,
	} {
		fleet, err := Convert("acme", []Stored{storedTask("a", variable)})
		if err != nil || fleet.Imported != 1 || (len(fleet.Variables) == 1) != isSecret {
			t.Errorf("%v: %v, %v", variable, fleet.Variables, err)
		}
	}
}

func BenchmarkConvert(b *testing.B) {
	tasks := make([]Stored, 10_000)
	for i := range tasks {
		tasks[i] = storedTask(fmt.Sprint("task-", i), envVariable{"TICKET", fmt.Sprint("https://example.com/tickets/", i)})
	}
	for b.Loop() {
		if fleet, err := Convert("acme", tasks); err != nil || fleet.Imported != len(tasks) {
			b.Fatal(err)
		}
	}
}
