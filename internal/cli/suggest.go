package cli

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A command that axsync suggests has the flags that lead to the same fleet, so that it can be pasted.
var (
	fleetFlagNames  = []string{"fleet", "env"}
	targetFlagNames = []string{
		"local", "substrate", "context", "service-account", "server-name", "token-file", "client-cert", "ca-file", "router", "router-cert",
		"redis", "redis-password-file", "redis-ca-file", "redis-cert",
	}
)

// typedFlags are for the same shell, which still has its variables.
func (a *app) typedFlags() string {
	return a.flagsText(slices.Concat(targetFlagNames, fleetFlagNames), func(flag *pflag.Flag) bool { return flag.Changed })
}

// pageFlags leave out the fleet, which the page knows.
func (a *app) pageFlags() string { return a.flagsText(targetFlagNames, isGiven) }

// publicFlags are for statuses and notifications, and so have no address.
func (a *app) publicFlags() string {
	return a.flagsText(slices.Concat([]string{"local"}, fleetFlagNames), isGiven)
}

func isGiven(flag *pflag.Flag) bool {
	return flag.Changed || slices.ContainsFunc(flag.Annotations[variableAnnotation], func(name string) bool { return os.Getenv(name) != "" })
}

// flagsText is empty for a command with no target.
func (a *app) flagsText(names []string, isChosen func(*pflag.Flag) bool) string {
	if a.flags == nil {
		return ""
	}
	var words []string
	for _, name := range names {
		flag := a.flags.Lookup(name)
		switch value := flag.Value.String(); {
		case !isChosen(flag) || value == "" || value == flag.DefValue:
		case name == "local":
			words = append(words, "--local")
		case name == "redis":
			words = append(words, "--redis", shellWord(withoutPasswords(value)))
		default:
			words = append(words, "--"+name, shellWord(value))
		}
	}
	return strings.Join(words, " ")
}

// withoutPasswords keeps only a placeholder of a URL in which they cannot be found.
func withoutPasswords(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return "URL"
	}
	if name := parsed.User.Username(); name != "" {
		parsed.User = url.User(name)
	} else {
		parsed.User = nil
	}
	query := parsed.Query()
	query.Del("password")
	parsed.RawQuery, parsed.Fragment = query.Encode(), ""
	return parsed.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
