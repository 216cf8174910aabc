package source

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/transport"
)

// origin is where a repository comes from, which decides where its submodules may.
type origin struct {
	// endpoint is what a relative URL starts from. It is nil if that is not known.
	endpoint *transport.Endpoint
	// gitDirs and workTree are where Git puts the submodules of a repository on this machine.
	gitDirs  []string
	workTree string
}

// resolve finds a submodule's repository as Git does.
func (o origin) resolve(url string) (*transport.Endpoint, error) {
	if o.endpoint == nil {
		return nil, errors.New("the URL of the repository around it is not valid")
	}
	if strings.HasPrefix(url, "./") || strings.HasPrefix(url, "../") {
		relative := *o.endpoint
		relative.Path = path.Join(relative.Path, url)
		return &relative, nil
	}
	endpoint, err := transport.NewEndpoint(url)
	switch {
	case err != nil:
		return nil, errors.New("its URL is not valid") // the cause would quote a password
	case endpoint.Protocol == "file" && o.endpoint.Protocol != "file":
		return nil, fmt.Errorf("its URL is the path %s, and a remote repository may not name one on this machine; use https, ssh or a relative URL", endpoint.Path)
	case endpoint.Protocol == "ssh" && o.endpoint.Protocol == "https" && endpoint.Host == o.endpoint.Host && portOf(endpoint) == defaultPorts["ssh"]:
		// People write git@host:path for their laptops, and give the loop a token for that host.
		sibling := *o.endpoint
		sibling.Path = path.Join("/", endpoint.Path)
		return &sibling, nil
	}
	return endpoint, nil
}

var defaultPorts = map[string]int{"http": 80, "https": 443, "ssh": 22}

func portOf(endpoint *transport.Endpoint) int {
	return cmp.Or(endpoint.Port, defaultPorts[endpoint.Protocol])
}

func sameServer(a, b *transport.Endpoint) bool {
	return a.Protocol == b.Protocol && strings.EqualFold(a.Host, b.Host) && portOf(a) == portOf(b)
}

// connectorFor reaches a server. The credentials that options give for home go to no other.
func connectorFor(endpoint transport.Endpoint, home *transport.Endpoint, options GitOptions) (connector, error) {
	if !sameServer(&endpoint, home) {
		options.Token, options.SSHKeyFile = nil, ""
	} else if endpoint.Password == "" && (endpoint.User == "" || endpoint.User == home.User) {
		endpoint.User, endpoint.Password = home.User, home.Password
	}
	switch endpoint.Protocol {
	case "http", "https":
		return httpRemote{endpoint, options.Token}.connect, nil
	case "ssh":
		return sshRemote{endpoint, options.SSHKeyFile, options.KnownHostsFile}.connect, nil
	}
	return nil, fmt.Errorf("the scheme %q is not supported; use https, ssh or a path", endpoint.Protocol)
}
