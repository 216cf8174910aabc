package inside

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// The files that list a system's accounts.
const (
	PasswdFile = "/etc/passwd"
	GroupFile  = "/etc/group"
)

// Account is who a task is. A sandbox has one user, who owns all that the task may write:
// more would take subordinate IDs, which an ordinary user may lack.
type Account struct {
	Name, Home string
	UID, GID   int
	// Listed and GroupListed say whether the system's files have the account already.
	Listed, GroupListed bool
}

// settle gives the account a name and a home in the sandbox, which many programs insist on.
func (a Account) settle() error {
	_ = os.MkdirAll(a.Home, 0o755) // a service account's may be /dev/null
	var err error
	if !a.Listed {
		err = appendLine(PasswdFile, fmt.Sprintf("%s:x:%d:%d:%[1]s:%[4]s:/bin/sh", a.Name, a.UID, a.GID, a.Home))
	}
	if !a.GroupListed {
		err = errors.Join(err, appendLine(GroupFile, fmt.Sprintf("%s:x:%d:", a.Name, a.GID)))
	}
	if _, hasApt := os.Stat("/etc/apt"); hasApt == nil && a.UID == 0 {
		// apt would become another user to download, and checks that it did.
		err = errors.Join(err, replaceFile("/etc/apt/apt.conf.d/00axsync", "APT::Sandbox::User \"root\";\n"))
	}
	return err
}

func appendLine(path, line string) error {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(text) > 0 && text[len(text)-1] != '\n' {
		text = append(text, '\n')
	}
	return replaceFile(path, string(text)+line+"\n")
}
