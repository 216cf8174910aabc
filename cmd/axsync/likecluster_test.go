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
