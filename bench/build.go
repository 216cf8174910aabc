package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// firstRelease is the commit whose build the present one is compared with.
const firstRelease = "c766d36"

func coldBuild() {
	dir := must(os.MkdirTemp("", "axbench"))
	defer os.RemoveAll(dir)
	release, archive := filepath.Join(dir, "release"), filepath.Join(dir, "release.tar")
	check(os.Mkdir(release, 0o755))
	measure(exec.Command("git", "archive", "--output", archive, firstRelease))
	measure(exec.Command("tar", "-xf", archive, "-C", release))
	before := buildFromNothing(firstRelease, release, filepath.Join(dir, "cache-before"))
	now := buildFromNothing("this checkout", ".", filepath.Join(dir, "cache-now"))
	row("this checkout over "+firstRelease, "%8.2fx", ratio(now.time, before.time))
}

// buildFromNothing times the README's `go run` with Go's default settings, once the modules are downloaded.
func buildFromNothing(label, source, cache string) cost {
	defer os.RemoveAll(cache)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GOFLAGS=") || strings.HasPrefix(entry, "CGO_ENABLED=")
	})
	env = append(env, "GOCACHE="+cache)
	inSource := func(args ...string) *exec.Cmd {
		command := exec.Command("go", args...)
		command.Dir, command.Env = source, env
		return command
	}
	packages := strings.Fields(string(must(inSource("list", "-deps", "./cmd/axsync").Output())))
	check(os.RemoveAll(cache))
	run := inSource("run", "./cmd/axsync", "version")
	built := measure(run)
	used := run.ProcessState.UserTime() + run.ProcessState.SystemTime()
	row("go run of "+label, "%8.1f s %6.0f s of CPU %5d packages", built.time.Seconds(), used.Seconds(), len(packages))
	return built
}
