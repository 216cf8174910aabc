package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
)

// binary is the axsync that the scripts run: built here, unless AXSYNC_TEST_BINARY names one.
var binary = os.Getenv("AXSYNC_TEST_BINARY")

func TestMain(m *testing.M) {
	sandbox.Reexec()
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	// All temporary files go below one directory, since testscript leaves its own behind when -run picks some scripts.
	dir, err := os.MkdirTemp("", "axsync-test")
	if err == nil {
		defer os.RemoveAll(dir)
		err = os.Setenv("TMPDIR", dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	if binary == "" {
		binary = filepath.Join(dir, "axsync")
		if output, err := goBuild(binary, "."); err != nil {
			fmt.Fprintf(os.Stderr, "building axsync: %v\n%s", err, output)
			return 1
		}
	}
	return m.Run()
}

// goBuild uses the settings of a release, and so shares its build cache with the images.
func goBuild(program, pkg string) (output []byte, err error) {
	build := exec.Command("go", "build", "-trimpath", "-o", program, pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return build.CombinedOutput()
}

type testKey struct{}

func TestScripts(t *testing.T) { runScripts(t, "testdata/script", nil) }

// runScripts runs each script in dir, beside other tests.
func runScripts(t *testing.T, dir string, more map[string]scriptCommand) {
	t.Helper()
	t.Parallel()
	files, _ := filepath.Glob(dir + "/*.txtar")
	runScriptFiles(t, files, more)
}

// runScriptFiles gives each script a runtime home of its own. The condition [cluster] holds
// when that runtime behaves like one.
func runScriptFiles(t *testing.T, files []string, more map[string]scriptCommand) {
	t.Helper()
	if len(files) == 0 {
		t.Fatal("there is no script")
	}
	commands := scriptCommands()
	maps.Copy(commands, more)
	project, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files: files, Cmds: commands, RequireExplicitExec: true, RequireUniqueNames: true,
		Condition: func(name string) (bool, error) {
			if name != "cluster" {
				return false, fmt.Errorf("there is no condition %q", name)
			}
			return os.Getenv(local.ClusterVariable) != "", nil
		},
		UpdateScripts: os.Getenv("AXSYNC_TEST_UPDATE") != "",
		Setup: func(env *testscript.Env) error {
			test := env.T().(testing.TB)
			needCommonPrograms(test, files)
			env.Values[testKey{}], env.Values[servicesKey{}] = test, &services{}
			home := testbed.ShortDir(test)
			env.Vars = append(append(env.Vars, testbed.GitEnv()...),
				"PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"),
				"HOME="+env.WorkDir, "AXSYNC_HOME="+home, "PROJECT="+project, local.ClusterVariable+"="+os.Getenv(local.ClusterVariable))
			test.Cleanup(func() {
				down := exec.Command(binary, "local", "down")
				down.Env = []string{"AXSYNC_HOME=" + home}
				if output, err := down.CombinedOutput(); err != nil {
					test.Errorf("stopping the runtime: %v\n%s", err, output)
				}
				if err := filetree.Remove(home); err != nil {
					test.Error(err)
				}
			})
			return nil
		},
	})
}

// commonPrograms has the words by which a script shows that it may run one.
var commonPrograms = map[string]*regexp.Regexp{
	"git":  regexp.MustCompile(`(?m)\bgit\b|^commit |^follow`),
	"curl": regexp.MustCompile(`(?m)\bcurl\b|^follow`),
}

// needCommonPrograms skips the one of the scripts that test runs, if this machine lacks such a program.
func needCommonPrograms(test testing.TB, files []string) {
	for _, file := range files {
		if filepath.Base(file) != filepath.Base(test.Name())+".txtar" {
			continue
		}
		script, err := os.ReadFile(file)
		testbed.Check(test, err)
		for program, isUsed := range commonPrograms {
			if _, err := exec.LookPath(program); err != nil && isUsed.Match(script) {
				testbed.Skip(test, program+" is not installed")
			}
		}
	}
}
