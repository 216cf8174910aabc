package cli

import (
	"fmt"
	"strings"

	"github.com/axsync/axsync/launch/agentcli"
	"github.com/axsync/axsync/manifest"
)

// sample is a fleet in package examples.
type sample struct {
	directory string
	fill      func(content string) string
	// next tells what to do with it, given its path.
	next string
}

// chooseSample takes the value of --agent, which may be empty.
func chooseSample(agent string) (sample, error) {
	if agent == "" {
		return sample{"fleet", strings.NewReplacer().Replace, "Next: `axsync run --local %s`, then edit a file while it runs."}, nil
	}
	cli, isKnown := agentcli.Named(agent)
	if !isKnown {
		return sample{}, fmt.Errorf("--agent %q is not known; use one of %s", agent, strings.Join(agentcli.Names(), ", "))
	}
	facts := strings.NewReplacer("_CLI_", cli.Name, "_TITLE_", cli.Title, "_PROVIDER_", cli.Provider, "_MODEL_", cli.SampleModel,
		"_HOST_", manifest.ProviderHost(cli.Provider))
	return sample{"agent", facts.Replace, "Next: store your key with `axsync local secret set " + cli.Provider + " api-key`, then `axsync apply --local --wait %s`."}, nil
}
