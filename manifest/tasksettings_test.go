package manifest

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func TestEveryFieldOfATaskIsCompared(t *testing.T) {
	// Tasks are compared under one key, a move within a file is no change, and a list stands behind its hash.
	exempt := []string{"Object.Key.", "Object.Position.Line", "Object.Position.Column", "Object.KeyLiterals.", "DependsOn."}
	testbed.EachField(func(path string, before, after *Task) {
		if strings.HasPrefix(path, "Launch.") {
			before.LaunchHash, _ = before.Launch.Measure()
			after.LaunchHash, _ = after.Launch.Measure()
		}
		isExempt := false
		for _, prefix := range exempt {
			isExempt = isExempt || strings.HasPrefix(path, prefix)
		}
		if same := sameTask(before, after); same != isExempt {
			t.Errorf("after an edit of %s, sameTask says %t", path, same)
		}
	})
}

func TestEverySettingIsInTheSchemaAndTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/configuration.md")
	testbed.Check(t, err)
	defaults := ConfigSchema().Properties["defaults"]
	for _, s := range taskSettings {
		block := cmp.Or(defaults.Properties[s.block], defaults)
		if block.Properties[s.name] == nil {
			t.Errorf("the schema lacks %s", s.name)
		}
		if !strings.Contains(string(manual), "`"+s.name+"`") {
			t.Errorf("docs/configuration.md lacks %s", s.name)
		}
	}
}
