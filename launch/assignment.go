package launch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Where a template puts things in the sandbox.
const (
	DurableDir      = "/workspace"
	RunnerDir       = "/opt/axsync"
	RunnerPath      = RunnerDir + "/ax-task-runner"
	TrustBundleDir  = "/run/ate/egress-trust-bundle"
	TrustBundleFile = "trust-bundle.pem"
	// Port is where Substrate's router sends requests.
	Port = 80
	// MetadataPort shows env values, so only the task itself may reach it.
	MetadataPort = 8099
	// OwnRunnerPath is where an image that brings AX's runner has it.
	OwnRunnerPath = "/usr/local/bin/ax-task-runner"
	// StoreName is the runner's own directory in DurableDir.
	StoreName = ".axsync"
	// DefaultSkillsPath, below a binding, is for a Workspace that has registries of skills and names no path.
	DefaultSkillsPath = ".ax/skills"
)

const (
	// FormatVersion is the version of Assignment's encoding.
	FormatVersion = 1
	// MaxSpecBytes leaves room within Substrate's 32 variables of 32 KiB.
	MaxSpecBytes = 768 << 10
	// EnvPrefix starts the name of every variable that carries an Assignment.
	EnvPrefix = "AXSYNC_LAUNCH_"

	chunkBytes = 32 << 10
)

// ErrNoAssignment means that the environment was not written by axsync.
var ErrNoAssignment = errors.New("the environment has no " + EnvPrefix + "0")

// Assignment is what a template hands to its runner.
type Assignment struct {
	FormatVersion int `json:"formatVersion"`
	// Run names one run of the command. A runner that finds this run's exit code on the
	// durable volume does not start the command again.
	Run string `json:"run"`
	// OwnHash is the hash of the Task's own manifest. It is here to outlive the state store.
	OwnHash string `json:"ownHash"`
	Spec    Spec   `json:"spec"`
	// Resolved answers the registry queries of Spec. Like an image's digest, it is pinned.
	Resolved []Resolution `json:"resolved,omitempty"`
	Occasion Occasion     `json:"occasion,omitzero"`
	// Series is here to outlive the state store.
	Series Series `json:"series,omitzero"`
	Handover
}

// Variable is one entry of a template's environment.
type Variable struct{ Name, Value string }

// Encode spreads the assignment over variables, since Substrate limits their size.
func (a Assignment) Encode() []Variable {
	a.FormatVersion = FormatVersion
	var variables []Variable
	for text := string(encode(a)); text != ""; {
		end := min(len(text), chunkBytes)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		variables = append(variables, Variable{EnvPrefix + strconv.Itoa(len(variables)), text[:end]})
		text = text[end:]
	}
	return variables
}

// Decode reads what Encode wrote.
func Decode(getenv func(name string) string) (Assignment, error) {
	var text strings.Builder
	for i := 0; ; i++ {
		chunk := getenv(EnvPrefix + strconv.Itoa(i))
		if chunk == "" {
			break
		}
		text.WriteString(chunk)
	}
	if text.Len() == 0 {
		return Assignment{}, ErrNoAssignment
	}
	var assignment Assignment
	if err := json.Unmarshal([]byte(text.String()), &assignment); err != nil {
		return Assignment{}, fmt.Errorf("reading the launch spec: %w", err)
	}
	if assignment.FormatVersion != FormatVersion {
		return Assignment{}, fmt.Errorf("the launch spec has format %d, and this release reads format %d",
			assignment.FormatVersion, FormatVersion)
	}
	for _, binding := range assignment.Spec.Workspaces {
		if binding.Workspace == nil {
			return Assignment{}, fmt.Errorf("the launch spec has no Workspace for %q", binding.Path)
		}
	}
	return assignment, nil
}
