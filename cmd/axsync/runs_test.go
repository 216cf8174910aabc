package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/yuin/goldmark"
	"sigs.k8s.io/yaml"

	"github.com/axsync/axsync/internal/testbed"
)

func TestRuns(t *testing.T) {
	runScripts(t, "testdata/runs", map[string]scriptCommand{"workflow-step": workflowStep, "need": need, "as-html": asHTML})
}

// need PROGRAM... skips a script that lacks one.
func need(ts *testscript.TestScript, _ bool, programs []string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			testbed.Skip(testOf(ts), program+" is not installed")
		}
	}
}

// workflow-step FILE NAME runs a step's script as GitHub does. It must have no expression, which GitHub would paste in.
func workflowStep(ts *testscript.TestScript, _ bool, args []string) {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	ts.Check(yaml.Unmarshal([]byte(ts.ReadFile(args[0])), &workflow))
	ts.Check(os.RemoveAll(filepath.Join(ts.Getenv("RUNNER_TEMP"), "axsync")))
	ts.Check(os.Symlink(binary, filepath.Join(ts.Getenv("RUNNER_TEMP"), "axsync")))
	for _, job := range workflow.Jobs {
		for _, step := range job.Steps {
			if step.Name == args[1] && !strings.Contains(step.Run, "${{") {
				ts.Check(ts.Exec("bash", "-ec", `BODY=$(cat "$WORK/body.txt"; printf '\r@team')`+"\n"+step.Run))
				return
			}
		}
	}
	ts.Fatalf("no step %q is free of expressions", args[1])
}

// as-html FILE prints Markdown as HTML.
func asHTML(ts *testscript.TestScript, _ bool, args []string) {
	var html bytes.Buffer
	ts.Check(goldmark.Convert([]byte(ts.ReadFile(args[0])), &html))
	_, err := html.WriteTo(ts.Stdout())
	ts.Check(err)
}
