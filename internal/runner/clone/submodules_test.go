package clone

import (
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func TestWhereASubmoduleComesFrom(t *testing.T) {
	for given, want := range map[string]string{
		"../lib.git":                        "https://user:word@a.example.com/acme/lib.git",
		"./lib":                             "https://user:word@a.example.com/acme/app.git/lib",
		"git@b.example.com:acme/lib.git":    "https://b.example.com/acme/lib.git",
		"ssh://git@b.example.com:22/acme/x": "https://b.example.com/acme/x",
		"https://me@b.example.com:8443/x":   "https://me@b.example.com:8443/x",
	} {
		testbed.Equal(t, submoduleURL("https://user:word@a.example.com/acme/app.git", given), want)
	}
}
