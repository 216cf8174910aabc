package source

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/axsync/axsync/internal/gitproto"
)

// readGitConfig reads as much of some files as it can. Later ones outrank earlier ones.
func readGitConfig(paths ...string) *config.Config {
	settings := config.New()
	for _, path := range paths {
		content, _ := os.ReadFile(path)                                  // without one, Git's defaults hold
		_ = config.NewDecoder(bytes.NewReader(content)).Decode(settings) // git writes the format first
	}
	return settings
}

// harmlessExtensions change nothing in how refs and objects are stored.
var harmlessExtensions = []string{"noop", "noop-v1", "partialclone", "preciousobjects", "relativeworktrees", "worktreeconfig"}

// checkFormat refuses the repository formats that go-git would misread.
func checkFormat(settings *config.Config) error {
	version := settings.Section("core").Option("repositoryFormatVersion")
	if !slices.Contains([]string{"", "0", "1"}, version) {
		return fmt.Errorf("the repository has format version %s, which axsync cannot read; clone it anew", version)
	}
	for _, extension := range settings.Section("extensions").Options {
		switch name := strings.ToLower(extension.Key); {
		case name == "objectformat" && extension.Value != "sha1":
			return gitproto.ErrSHA256
		case name == "refstorage" && extension.Value != "files":
			return fmt.Errorf("the repository keeps its refs as %s, which axsync cannot read; run `git refs migrate --ref-format=files`", extension.Value)
		case name == "objectformat", name == "refstorage", slices.Contains(harmlessExtensions, name):
		case version == "1":
			return fmt.Errorf("the repository needs Git's extension %s, which axsync lacks; clone it anew without it", extension.Key)
		}
	}
	return nil
}

func isPartialClone(settings *config.Config) bool {
	return settings.Section("extensions").HasOption("partialClone") ||
		slices.ContainsFunc(settings.Section("remote").Subsections, func(remote *config.Subsection) bool { return remote.Option("promisor") == "true" })
}
