// Command bench times the built axsync beside OpenTofu and beside bare gRPC and Redis clients.
// It prints figures and ratios, and asserts nothing about them.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	binary = flag.String("axsync", "bin/axsync", "the axsync to time")
	tofu   = flag.String("tofu", "tofu", "OpenTofu's program")
	tasks  = flag.Int("tasks", 10_000, "the size of the fleet")
	starts = flag.Int("starts", realTasks, "how many real sandboxes to start")
	only   = flag.String("only", "", "a comma-separated choice of parts")
	seed   = flag.Uint64("seed", 1, "the seed of the generated fleets")
)

func main() {
	flag.Parse()
	*binary = must(filepath.Abs(*binary))
	if runsAgain() {
		return
	}
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"peer", besideOpenTofu}, {"scale", scale}, {"loop", loop}, {"revoke", revoke}, {"chain", chain},
		{"latency", withLatency}, {"sandboxes", sandboxes}, {"gateway", gateway}, {"idle", idle}, {"wide", wide}, {"commands", commands},
	} {
		if *only == "" || slices.Contains(strings.Split(*only, ","), part.name) {
			fmt.Printf("\n## %s\n", part.name)
			part.run()
		}
	}
	// It takes minutes, so it runs only when it is named.
	if slices.Contains(strings.Split(*only, ","), "build") {
		fmt.Println("\n## build")
		coldBuild()
	}
}

// check panics, so that deferred calls still stop the servers.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func row(label, format string, values ...any) {
	fmt.Printf("%-52s "+format+"\n", append([]any{label}, values...)...)
}

func write(path, content string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(content), 0o644))
}
