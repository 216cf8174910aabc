package report

import (
	"regexp"
	"strings"

	"github.com/axsync/axsync/plan"
)

// Command gives a line to paste. Flags are those that lead to the fleet, and may be empty.
func Command(flags string, words ...string) string {
	return strings.TrimSpace("axsync " + strings.Join(words, " ") + " " + flags)
}

// releases are the commands by which a message says that a deferred change is let through.
var releases = regexp.MustCompile("`axsync (approve [a-z0-9]+|unfreeze|rollback --end)( --[^`]*)?`")

// WithFlags gives those commands in a message the flags, in place of any that they have.
func WithFlags(message, flags string) string {
	return releases.ReplaceAllStringFunc(message, func(command string) string {
		return "`" + Command(flags, releases.FindStringSubmatch(command)[1]) + "`"
	})
}

// envFlag is all that a reader on GitHub is told: a checkout names the fleet, and a target's address is not for everyone.
func envFlag(identity plan.Identity) string {
	if identity.Env == "" {
		return ""
	}
	return "--env " + identity.Env
}
