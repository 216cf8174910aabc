package source

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

const (
	listTimeout  = time.Minute
	fetchTimeout = 15 * time.Minute
	maxPullSize  = 128 << 20
)

// ErrPullTooLarge means that a pull request's commits are more than is fetched for one.
var ErrPullTooLarge = fmt.Errorf("its commits are larger than the limit of %d MiB", maxPullSize>>20)

// session is one conversation with git-upload-pack.
type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	Close() error
}

// connector starts a session that breaks off when the context ends.
type connector func(context.Context) (session, error)

// mirror keeps a remote's branch in the cache. It speaks to the transport directly,
// because go-git's Fetch walks history on every call.
type mirror struct {
	cache   *gitCache
	connect connector
}

// update fetches the branch's tip, unless the cache has it, and returns it.
func (m *mirror) update(ctx context.Context, branch string) (plumbing.Hash, error) {
	tip, err := m.download(ctx, math.MaxInt64, func(offer *packp.AdvRefs) (tip plumbing.Hash, err error) {
		branch, tip, err = chooseTip(offer, branch)
		return tip, err
	})
	if err != nil {
		return tip, err
	}
	return tip, m.cache.setTip(branch, tip)
}

// fetchRef fetches what someone who is not trusted may have written.
func (m *mirror) fetchRef(ctx context.Context, name string) error {
	_, err := m.download(ctx, maxPullSize, func(offer *packp.AdvRefs) (plumbing.Hash, error) {
		tip, found := offer.References[name]
		if !found {
			return tip, fmt.Errorf("the repository has no %s", name)
		}
		return tip, nil
	})
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return ErrPullTooLarge
	}
	return err
}

// download fetches the commit that choose picks, in at most limit bytes, unless the cache has it.
func (m *mirror) download(ctx context.Context, limit int64, choose func(*packp.AdvRefs) (plumbing.Hash, error)) (tip plumbing.Hash, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(listTimeout, func() {
		cancel(fmt.Errorf("the server took too long: %w", context.DeadlineExceeded))
	})
	defer func() {
		deadline.Stop()
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	remote, err := m.connect(ctx)
	if err != nil {
		return tip, err
	}
	defer remote.Close()
	offer, err := remote.AdvertisedReferencesContext(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) || errors.Is(err, packp.ErrEmptyAdvRefs) || err == nil && offer.IsEmpty() {
		return tip, ErrNoCommit
	} else if err != nil {
		return tip, err
	}
	if tip, err = choose(offer); err != nil {
		return tip, err
	}
	if _, err := m.cache.store.commit(tip); err != nil {
		deadline.Reset(fetchTimeout)
		if err := m.fetch(ctx, remote, offer, tip, limit); err != nil {
			return tip, fmt.Errorf("fetching %s: %w", tip, err)
		}
	}
	return tip, nil
}

// chooseTip also names the default branch, if the server tells it.
func chooseTip(offer *packp.AdvRefs, branch string) (string, plumbing.Hash, error) {
	if branch != "" {
		tip, found := offer.References[plumbing.NewBranchReferenceName(branch).String()]
		if !found {
			return "", tip, noBranch(branch)
		}
		return branch, tip, nil
	}
	if offer.Head == nil {
		return "", plumbing.ZeroHash, errors.New("the repository's default branch does not exist; name a branch")
	}
	for _, link := range offer.Capabilities.Get(capability.SymRef) {
		if name, found := strings.CutPrefix(link, "HEAD:refs/heads/"); found {
			branch = name
		}
	}
	return branch, *offer.Head, nil
}

func (m *mirror) fetch(ctx context.Context, remote session, offer *packp.AdvRefs, tip plumbing.Hash, limit int64) error {
	request := packp.NewUploadPackRequest()
	request.Wants = []plumbing.Hash{tip}
	if head, _, err := m.cache.Head(); err == nil {
		request.Haves = []plumbing.Hash{plumbing.NewHash(head)}
	}
	for _, wanted := range []capability.Capability{capability.OFSDelta, capability.NoProgress, capability.Sideband64k} {
		if offer.Capabilities.Supports(wanted) {
			if err := request.Capabilities.Set(wanted); err != nil {
				return err
			}
		}
	}
	response, err := remote.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer response.Close()
	pack := http.MaxBytesReader(nil, response, limit)
	if request.Capabilities.Supports(capability.Sideband64k) {
		return m.cache.addPack(sideband.NewDemuxer(sideband.Sideband64k, pack))
	}
	return m.cache.addPack(pack)
}
