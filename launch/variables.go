package launch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// Placeholder stands for a credential that the gateway puts in outside the sandbox.
	Placeholder = "ax-placeholder"
	// OwnPrefix starts the names of axsync's variables, which no command sees.
	OwnPrefix = "AXSYNC_"
	// SecretPrefix and a name in Spec.Secrets make the variable in which a runtime gives the runner its value.
	SecretPrefix = OwnPrefix + "SECRET_"

	// maxVariables is Substrate's 32, less the two for a template's owner and image.
	maxVariables = 30
)

var providerVariables = map[string][2]string{
	"anthropic": {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"},
	"google":    {"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"},
	"openai":    {"OPENAI_API_KEY", "OPENAI_BASE_URL"},
}

// Variables names what the provider's client libraries read. Both are empty for an unknown provider.
func (m *Model) Variables() (key, baseURL string) {
	names := providerVariables[m.Provider]
	return names[0], names[1]
}

// Environment is what the manifests add to a process's environment. trustBundle is the
// path of the gateway's authorities, or empty.
func (s Spec) Environment(trustBundle string) map[string]string {
	env := map[string]string{}
	if trustBundle != "" {
		for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"} {
			env[name] = trustBundle
		}
	}
	if s.Model != nil {
		env["AX_MODEL"] = s.Model.Name
		if key, baseURL := s.Model.Variables(); key != "" {
			env[key] = Placeholder
			if s.Model.BaseURL != "" {
				env[baseURL] = s.Model.BaseURL
			}
		}
	}
	maps.Copy(env, s.Env)
	return env
}

// OwnRunnerVariables is what a template holds, beside Encode's variables, for an image's own runner.
func (a Assignment) OwnRunnerVariables() []Variable {
	env := a.Spec.Environment(TrustBundleDir + "/" + TrustBundleFile)
	env[TaskVariable], env[WorkspacesVariable] = a.TaskYAML(), strings.Join(a.WorkspaceYAML(), DocumentSeparator)
	var variables []Variable
	for _, name := range slices.Sorted(maps.Keys(env)) {
		variables = append(variables, Variable{name, env[name]})
	}
	return variables
}

// CheckOwnRunner says why Substrate would refuse the template of a task with OwnRunner.
// It is nil for any other task. The error quotes no value.
func (a Assignment) CheckOwnRunner() error {
	if !a.Spec.OwnRunner {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(a.Spec.Env)) {
		unprintable := strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '=' })
		if unprintable || len(name) > 256 || strings.HasPrefix(name, OwnPrefix) || name == TaskVariable || name == WorkspacesVariable {
			return fmt.Errorf("with `runner: image`, a variable cannot be named %q", name)
		}
	}
	variables := a.OwnRunnerVariables()
	for _, variable := range variables {
		if len(variable.Value) > chunkBytes {
			return fmt.Errorf("with `runner: image`, %s takes %d KiB, and a variable holds at most %d KiB",
				variable.Name, (len(variable.Value)+1023)>>10, chunkBytes>>10)
		}
	}
	if excess := len(variables) + len(a.Encode()) - maxVariables; excess > 0 {
		return fmt.Errorf("with `runner: image`, a template has room for %d of the task's %d variables",
			len(a.Spec.Env)-excess, len(a.Spec.Env))
	}
	return nil
}
