package runner

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
)

// Git sends no Authorization header until it has a credential, and the gateway replaces only one that is there.
const askPass = "#!/bin/sh\necho " + launch.Placeholder + "\n"

// prepareGit lets the task's own Git commit, and use the gateway's credentials. dir is that of the input files.
func (t *task) prepareGit(dir string, env map[string]string) error {
	env["GIT_TERMINAL_PROMPT"] = "0"
	program := filepath.Join(dir, "git-askpass")
	if err := cmp.Or(durable.Overwrite(program, []byte(askPass)), os.Chmod(program, 0o755)); err != nil {
		return err
	}
	env["GIT_ASKPASS"] = cmp.Or(env["GIT_ASKPASS"], program)
	if name := t.Spec.Git.Name; name != "" {
		env["GIT_AUTHOR_NAME"], env["GIT_COMMITTER_NAME"] = name, name
	}
	if email := t.Spec.Git.Email; email != "" {
		env["GIT_AUTHOR_EMAIL"], env["GIT_COMMITTER_EMAIL"] = email, email
	}
	return nil
}

// writeGitIdentity is the last resort: Git prefers ~/.gitconfig and a repository's own settings to this file.
// A home that cannot be written has none.
func (t *task) writeGitIdentity(env map[string]string) {
	system := config.New()
	text, _ := os.ReadFile(t.path("/etc/gitconfig"))
	if config.NewDecoder(bytes.NewReader(text)).Decode(system) == nil && system.Section("user").HasOption("email") {
		return
	}
	file := t.path(filepath.Join(cmp.Or(env["XDG_CONFIG_HOME"], filepath.Join(cmp.Or(env["HOME"], "/root"), ".config")), "git", "config"))
	if _, err := os.Lstat(file); err == nil {
		return
	}
	name := cmp.Or(t.Spec.Name, "agent")
	identity := config.New().SetOption("user", config.NoSubsection, "name", name).
		SetOption("user", config.NoSubsection, "email", name+"@"+cmp.Or(t.Spec.Atespace, "default")+".invalid")
	var encoded bytes.Buffer
	if config.NewEncoder(&encoded).Encode(identity) == nil && os.MkdirAll(filepath.Dir(file), 0o755) == nil {
		_ = os.WriteFile(file, encoded.Bytes(), 0o644)
		t.store.Exclude(file)
	}
}
