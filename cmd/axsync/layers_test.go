package main

import "testing"

func TestLayers(t *testing.T) { runScripts(t, "testdata/layers", nil) }
