package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/user"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
)

var (
	rootAccount = inside.Account{Name: "root", Home: "/root"}
	// ordinaryAccount is for a task with no image, and lends its name to a uid that an image does not list.
	ordinaryAccount = inside.Account{Name: "agent", Home: "/home/agent", UID: 1000, GID: 1000}
)

// accountIn finds an image's USER among its files.
func accountIn(root, name string) (inside.Account, error) {
	passwd, passwdErr := securejoin.SecureJoin(root, inside.PasswdFile)
	group, groupErr := securejoin.SecureJoin(root, inside.GroupFile)
	if err := errors.Join(passwdErr, groupErr); err != nil {
		return inside.Account{}, err
	}
	if name == "root" {
		name = "" // even an image that lists no user has that one
	}
	ids, err := user.GetExecUserPath(name, nil, passwd, group)
	if err != nil {
		return inside.Account{}, fmt.Errorf("the image's USER %q: %w", name, err)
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
