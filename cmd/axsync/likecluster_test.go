package main

import (
	"maps"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/runtime/control"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/substrate/ateapi"
)

// TestLikeACluster has a script for each way in which Substrate is harsher than the embedded runtime.
func TestLikeACluster(t *testing.T) {
	commands := runnerCommands(t)
	maps.Copy(commands, map[string]scriptCommand{"mishap": mishap, "delete-by-hand": deleteByHand})
	runScripts(t, "testdata/likecluster", commands)
}

// TestOtherScriptsLikeACluster repeats those that follow a task through its life.
func TestOtherScriptsLikeACluster(t *testing.T) {
	t.Setenv(local.ClusterVariable, "200ms,5m")
	var files []string
	for _, name := range []string{
		"lifecycle/verbs", "lifecycle/idle", "rollout/waves", "rollout/dependencies", "egress/live", "egress/quarantine",
		"runner/reach", "runner/workspace", "runner/own", "script/apply_tasks", "script/loop_git", "script/loop_example",
	} {
		files = append(files, "testdata/"+name+".txtar")
	}
	commands := runnerCommands(t)
	commands["allow-by-hand"] = allowByHand
	runScriptFiles(t, files, commands)
}

// mishap NAME brings a control.Mishap upon the script's runtime.
func mishap(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(local.Cause(testOf(ts).Context(), local.Home(ts.Getenv("AXSYNC_HOME")), control.Mishap(args[0])))
}

// delete-by-hand TASK deletes a task's actor behind axsync's back.
func deleteByHand(ts *testscript.TestScript, _ bool, args []string) {
	client := localtest.Client(testOf(ts), local.Home(ts.Getenv("AXSYNC_HOME")))
	_, err := client.DeleteActor(testOf(ts).Context(), &ateapi.DeleteActorRequest{Actor: &ateapi.ObjectRef{Atespace: "default", Name: args[0]}})
	ts.Check(err)
}
