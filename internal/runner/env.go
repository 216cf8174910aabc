package runner

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/runner/cliconfig"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/internal/runner/trust"
	"github.com/axsync/axsync/launch"
)

const (
	inputDir    = "/run/ax"
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	goalVariable         = "AX_GOAL_FILE"
	dependenciesVariable = "AX_DEPENDENCIES_DIR"
	outputVariable       = "AX_OUTPUT_FILE"
	codexKeyVariable     = "CODEX_API_KEY"
)

func (t *task) trustBundlePath() string {
	return filepath.Join(t.path(launch.TrustBundleDir), launch.TrustBundleFile)
}

// trustBundle is empty if the task has none.
func (t *task) trustBundle() []byte {
	bundle, _ := os.ReadFile(t.trustBundlePath())
	return bundle
}

// environment writes the input files and returns what every process gets.
func (t *task) environment() (map[string]string, error) {
	env := map[string]string{"PATH": defaultPath}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, launch.OwnPrefix) && name != "PWD" && entry != launch.OneProcessor {
			env[name] = value
		}
	}
	env["AX_METADATA_URL"] = t.metadataURL
	env[outputVariable] = t.store.Path(outputName)
	if t.writeInputs(t.path(inputDir), env) != nil {
		// The root may be read-only, or belong to another user.
		if err := t.writeInputs(t.store.Path("inputs"), env); err != nil {
			return nil, err
		}
	}
	trustBundle := ""
	if info, err := os.Stat(t.trustBundlePath()); err == nil && info.Size() > 0 {
		trustBundle = t.trustBundlePath()
		t.spreadTrust(env)
	}
	maps.Copy(env, t.Spec.Environment(trustBundle))
	t.describeRun(env)
	t.addCLIVariables(env)
	t.writeGitIdentity(env)
	return env, t.addSecrets(env)
}

// spreadTrust serves the programs that read none of the usual variables.
func (t *task) spreadTrust(env map[string]string) {
	for _, name := range trust.Variables {
		env[name] = t.trustBundlePath()
	}
	javaHome := cmp.Or(t.Spec.Env["JAVA_HOME"], env["JAVA_HOME"])
	if os.Getenv(launch.TrustedVariable) != "" && javaHome == "" {
		return
	}
	bundle, err := os.ReadFile(t.trustBundlePath())
	if err == nil {
		err = trust.Install(t.root, bundle, javaHome)
	}
	if err != nil {
		t.note(storeLeft, err.Error())
	}
}

func (t *task) writeInputs(dir string, env map[string]string) error {
	mcp, err := cliconfig.AXFile(cliconfig.Servers(t.Assignment, nil))
	if err != nil {
		return err
	}
	if err := durable.MakeOwnDir(dir); err != nil {
		return err
	}
	for _, input := range []struct{ variable, name, content string }{
		{goalVariable, "goal.md", t.Spec.Goal},
		{"AX_CONFIG_FILE", "config.json", cmp.Or(string(t.Spec.Config), "{}")},
		{"AX_MCP_CONFIG_FILE", "mcp.json", string(mcp)},
		{"AX_SESSION_FILE", "session-id", cmp.Or(t.Spec.SessionID, t.Spec.Atespace+"."+t.Spec.Name)},
	} {
		env[input.variable] = filepath.Join(dir, input.name)
		if err := durable.Overwrite(env[input.variable], []byte(input.content)); err != nil {
			return err
		}
	}
	env[dependenciesVariable] = filepath.Join(dir, "dependencies")
	if err := t.writeOutputs(env[dependenciesVariable]); err != nil {
		return err
	}
	return t.prepareGit(dir, env)
}

// addSecrets takes the values that the runtime gave this process.
func (t *task) addSecrets(env map[string]string) error {
	for _, variable := range slices.Sorted(maps.Keys(t.Spec.Secrets)) {
		value, isGiven := os.LookupEnv(launch.SecretPrefix + variable)
		if ref := t.Spec.Secrets[variable]; !isGiven {
			return fmt.Errorf("%s needs a secret that is not stored; run `axsync local secret set -a %s %s %s`, and then `axsync rerun`",
				variable, t.Spec.Atespace, ref.Name, ref.Key)
		}
		env[variable] = value
	}
	return nil
}

// defaults is where and with what a process runs. The first Workspace may not be there yet.
func (t *task) defaults() process.Command {
	command := process.Command{Dir: t.path(launch.DurableDir), Env: maps.Clone(t.env)}
	if len(t.Spec.Workspaces) > 0 {
		if _, err := os.Stat(t.path(t.Spec.Workspaces[0].Path)); err == nil {
			command.Dir = t.path(t.Spec.Workspaces[0].Path)
		}
	}
	return command
}

// transport is for the runner's own requests, which the gateway may decrypt.
func (t *task) transport() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.ResponseHeaderTimeout = 10 * time.Minute
	// The bundle holds the public authorities too.
	if bundle := t.trustBundle(); len(bundle) > 0 {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bundle)
	}
	return transport
}
