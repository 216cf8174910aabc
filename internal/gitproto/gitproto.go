// Package gitproto holds what the reconciler and the runner both need to talk to Git servers.
package gitproto

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// ErrSHA256 refuses a repository in Git's newer object format.
var ErrSHA256 = errors.New("the repository names its objects by SHA-256, and axsync reads only SHA-1; move it to a repository in that format")

// ErrNotGit refuses a web page, or a repository that is served as plain files.
var ErrNotGit = errors.New("the answer is not that of a Git server with the smart protocol; check the URL, and that no login page stands before it")

// go-git hides a server's offer of multi_ack, without which Azure DevOps sends nothing. It cannot
// negotiate in rounds, but reads the answer to a request that ends with "done", as all of ours do.
func init() {
	transport.UnsupportedCapabilities = slices.DeleteFunc(transport.UnsupportedCapabilities, func(name capability.Capability) bool {
		return name == capability.MultiACK || name == capability.MultiACKDetailed
	})
}

// ExplainOffer puts in plain words why go-git could not decode a server's list of refs.
// It returns any other error as it is.
func ExplainOffer(err error) error {
	unexpected, isUnexpected := errors.AsType[*packp.ErrUnexpectedData](err)
	switch {
	case isUnexpected && isSHA256(unexpected.Data):
		return ErrSHA256
	case isUnexpected, errors.Is(err, pktline.ErrInvalidPktLen):
		return ErrNotGit
	}
	return err
}

// isSHA256 looks at the rest of the first ref's line, which holds the server's capabilities.
func isSHA256(line []byte) bool { return bytes.Contains(line, []byte("object-format=sha256")) }
