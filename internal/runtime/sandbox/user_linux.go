package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/user"
)

const (
	passwdFile = "/etc/passwd"
	groupFile  = "/etc/group"
)

// account is who a task is. A sandbox has one user, who owns all that the task may write:
// more would take subordinate IDs, which an ordinary user may lack.
type account struct {
	Name, Home string
	UID, GID   int
	// Listed and GroupListed say whether the system's files have the account already.
	Listed, GroupListed bool
}

var (
	rootAccount = account{Name: "root", Home: "/root"}
	// ordinaryAccount is for a task with no image, and lends its name to a uid that an image does not list.
	ordinaryAccount = account{Name: "agent", Home: "/home/agent", UID: 1000, GID: 1000}
)

// accountIn finds an image's USER among its files.
func accountIn(root, name string) (account, error) {
	passwd, passwdErr := securejoin.SecureJoin(root, passwdFile)
	group, groupErr := securejoin.SecureJoin(root, groupFile)
	if err := errors.Join(passwdErr, groupErr); err != nil {
		return account{}, err
	}
	if name == "root" {
		name = "" // even an image that lists no user has that one
	}
	ids, err := user.GetExecUserPath(name, nil, passwd, group)
	if err != nil {
		return account{}, fmt.Errorf("the image's USER %q: %w", name, err)
	}
	found := ordinaryAccount
	if ids.Uid == 0 {
		found = rootAccount
	}
	found.UID, found.GID = ids.Uid, ids.Gid
	// A file that is missing lists nobody.
	users, _ := user.ParsePasswdFileFilter(passwd, func(u user.User) bool { return u.Uid == ids.Uid })
	groups, _ := user.ParseGroupFileFilter(group, func(g user.Group) bool { return g.Gid == ids.Gid })
	found.Listed, found.GroupListed = len(users) > 0, len(groups) > 0
	if found.Listed {
		found.Name, found.Home = users[0].Name, cmp.Or(ids.Home, found.Home)
	}
	return found, nil
}

// settle gives the account a name and a home in the sandbox, which many programs insist on.
func (a account) settle() error {
	_ = os.MkdirAll(a.Home, 0o755) // a service account's may be /dev/null
	var err error
	if !a.Listed {
		err = appendLine(passwdFile, fmt.Sprintf("%s:x:%d:%d:%[1]s:%[4]s:/bin/sh", a.Name, a.UID, a.GID, a.Home))
	}
	if !a.GroupListed {
		err = errors.Join(err, appendLine(groupFile, fmt.Sprintf("%s:x:%d:", a.Name, a.GID)))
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

// mapIDs shows a supervisor's root as id to a sandbox. The supervisor has count IDs, from 0 on.
// Set-up needs the others to pass through the host's directories, so they make room.
func mapIDs(id, count int) []syscall.SysProcIDMap {
	below := min(id, count-1)
	ids := []syscall.SysProcIDMap{
		{ContainerID: id, HostID: 0, Size: 1},
		{ContainerID: 0, HostID: 1, Size: below},
		{ContainerID: id + 1, HostID: below + 1, Size: count - 1 - below},
	}
	return slices.DeleteFunc(ids, func(m syscall.SysProcIDMap) bool { return m.Size == 0 })
}
