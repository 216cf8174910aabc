package gateway

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/axsync/axsync/egress"
)

// ownRange is reserved, so no real host is there, and no fakeAddress is.
var ownRange = netip.MustParsePrefix("240.0.0.0/8")

// AddressBook is the directory that gives each host of a tcp rule an address of its own, for
// good. Such a connection names its host by nothing else, and a task may keep an address for
// as long as it keeps a file. An entry is a link from the address to the name, which one
// system call makes whole or not at all.
type AddressBook string

func (b AddressBook) path(address netip.Addr) string {
	return filepath.Join(string(b), address.String())
}

// nameAt is empty for an address that was never given out.
func (b AddressBook) nameAt(address netip.Addr) string {
	if !ownRange.Contains(address) {
		return ""
	}
	name, _ := os.Readlink(b.path(address))
	return name
}

// addressOf starts at the name's hash, so that a book that was lost is written again much as it was.
func (b AddressBook) addressOf(name string) (netip.Addr, error) {
	const maxCollisions = 64
	for attempt := range maxCollisions {
		address := candidate(name, attempt)
		if b.nameAt(address) == "" {
			if err := b.claim(address, name); err != nil && !errors.Is(err, fs.ErrExist) {
				return netip.Addr{}, err
			}
		}
		if b.nameAt(address) == name {
			return address, nil
		}
	}
	return netip.Addr{}, errors.New("no address is free")
}

func candidate(name string, attempt int) netip.Addr {
	sum := sha256.Sum256(fmt.Append(nil, attempt, " ", name))
	return netip.AddrFrom4([4]byte{ownRange.Addr().As4()[0], sum[0], sum[1], 1 + sum[2]%254})
}

func (b AddressBook) claim(address netip.Addr, name string) error {
	if err := os.MkdirAll(string(b), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(name, b.path(address)); err != nil {
		return err
	}
	dir, err := os.Open(string(b))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// addressFor is what DNS answers for a name that the policy allows.
func (l *Link) addressFor(name string, policy egress.Policy) netip.Addr {
	i := slices.IndexFunc(policy, func(rule egress.Rule) bool { return rule.Protocol == egress.TCP && rule.Host == name })
	if i < 0 {
		return fakeAddress(name)
	}
	address, err := l.gateway.Addresses.addressOf(name)
	if err != nil {
		// The host's other rules still work.
		l.actor.deny(target{host: name, port: policy[i].Port}, &refusal{reason: Unsupported, detail: "no address could be stored for its tcp rule", fix: "check the disk of the runtime's home"})
		return fakeAddress(name)
	}
	return address
}

// tcpTarget reports whether a tcp rule is for the address and port that client dialled.
func (l *Link) tcpTarget(client *conn) (target, bool) {
	address := dialled(client)
	t := target{host: l.gateway.Addresses.nameAt(address.Addr()), port: int(address.Port())}
	return t, t.host != "" && t.hasTCPRule(l.actor.currentPolicy())
}

func (t target) hasTCPRule(policy egress.Policy) bool {
	rule, _ := t.match(policy)
	return rule.Protocol == egress.TCP
}

// serveTCPRule reads nothing before it has connected, since the server may speak first.
func (l *Link) serveTCPRule(client *conn, t target) {
	err := errRevoked
	if client.lease(l.actor, t.hasTCPRule) {
		err = l.passOn(client, t, t.hasTCPRule)
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		l.actor.deny(t, refused)
	}
	if err != nil {
		client.abort()
	}
}
