package manifest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/axsync/axsync/manifest"
)

func TestAnAllowanceStopsWhatMultiplies(t *testing.T) {
	repeat := func(count int, format string) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	const head = "---\napiVersion: ax.io/v1alpha1\n"
	base := head + "kind: Gateway\nmetadata: {name: base}\nspec: {egress: {allowlist: {hosts: [" + repeat(2000, "{host: h%d.example.com},") + "]}}}\n"
	for name, files := range map[string][2]string{
		"a matrix":  {"tasks: [{match: {name: t}, matrix: {count: 100000}}]", head + "kind: Task\nmetadata: {name: t}\nspec: {command: [" + strings.Repeat("x", 9000) + "]}"},
		"variables": {"vars: {V: " + strings.Repeat("x", 100_000) + "}", repeat(2000, head+"kind: Task\nmetadata: {name: t%d}\nspec: {command: ['x${V}']}\n")},
		"extends":   {"gateways: [{match: {name: 'g*'}, extends: [base]}]", base + repeat(2000, head+"kind: Gateway\nmetadata: {name: g%d}\n")},
		"hosts":     {"", base + repeat(2000, head+"kind: Task\nmetadata: {name: t%d}\nspec: {gateway: {name: base}}\n")},
	} {
		t.Run(name, func(t *testing.T) {
			allowance := &manifest.Allowance{}
			allowance.Reset(24<<20, time.Hour)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			result := manifest.NewLoader(manifest.Options{Allowance: allowance}).Load(fstest.MapFS{"axsync.yaml": {Data: []byte(files[0])}, "a.yaml": {Data: []byte(files[1])}})
			runtime.ReadMemStats(&after)
			// The race detector defeats pools, which doubles this.
			if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; !allowance.IsSpent() || len(result.Errors) != 1 || allocated > 1000 {
				t.Errorf("spent %d and allocated %d MiB, with the errors %.300v", allowance.Spent()>>20, allocated, result.Errors)
			}
		})
	}
}
