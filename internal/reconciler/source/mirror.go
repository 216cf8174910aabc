package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/axsync/axsync/internal/gitproto"
)

const maxPullSize = 128 << 20

// ErrPullTooLarge means that a pull request's commits are more than is fetched for one.
var ErrPullTooLarge = fmt.Errorf("its commits are larger than the limit of %d MiB", maxPullSize>>20)

// session is one conversation with git-upload-pack.
type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	// mask hides in an error what the server was sent.
	mask(error) error
	Close() error
}

// connector starts a session that breaks off when the context ends. The timer watches all that the server sends.
type connector func(context.Context, stallTimer) (session, error)

// mirror keeps a remote's commits in the cache. It speaks to the transport directly,
// because go-git's Fetch walks history on every call.
type mirror struct {
	cache    *gitCache
	connect  connector
	patience patience
}

// openMirror prepares to fetch from endpoint, with the options that were given for home.
func openMirror(endpoint, home *transport.Endpoint, options GitOptions) (*mirror, error) {
	connect, err := connectorFor(*endpoint, home, options)
	if err != nil {
		return nil, err
	}
	address := *endpoint
	address.User, address.Password = "", ""
	cache, err := openCache(options.CacheDir, address.String())
	if err != nil {
		return nil, fmt.Errorf("opening the Git cache: %w", err)
	}
	cache.origin = origin{endpoint: endpoint}
	return &mirror{cache, connect, defaultPatience}, nil
}

// choice is a commit to fetch.
type choice struct {
	commit plumbing.Hash
	// wants are the objects to ask for, which lead to the commit.
	wants []plumbing.Hash
	// ref is the name under which the server offers it, if that is known.
	ref plumbing.ReferenceName
}

type chooser func(*packp.AdvRefs) (choice, error)

// update fetches a commit, unless the cache has it, and makes it the cache's tip.
// A damaged cache is filled anew, and stays readable meanwhile.
func (m *mirror) update(ctx context.Context, choose chooser) (chosen choice, err error) {
	fill := func(cache *gitCache) error {
		chosen, err = (&mirror{cache, m.connect, m.patience}).download(ctx, math.MaxInt64, choose)
		if err != nil {
			return err
		}
		if !cache.has(chosen.commit) {
			return fmt.Errorf("no branch or tag leads to commit %.7s; push it", chosen.commit)
		}
		return cache.setTip(chosen.ref, chosen.commit)
	}
	if m.cache.store.damaged.Load() {
		err = m.cache.renew(fill)
	} else {
		err = fill(m.cache)
	}
	return chosen, err
}

// fetchRef fetches what someone who is not trusted may have written.
func (m *mirror) fetchRef(ctx context.Context, name plumbing.ReferenceName) error {
	_, err := m.download(ctx, maxPullSize, func(offer *packp.AdvRefs) (choice, error) {
		chosen, found := offered(offer, name)
		if !found {
			return chosen, fmt.Errorf("the repository has no %s", name)
		}
		return chosen, nil
	})
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return ErrPullTooLarge
	}
	return err
}

// download fetches the commit that choose picks, in at most limit bytes, unless the cache has it.
func (m *mirror) download(ctx context.Context, limit int64, choose chooser) (chosen choice, err error) {
	transfer, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	silence := newStallTimer(m.patience.silence, "nothing", cut)
	defer silence.Stop()
	cause := func(err error) error {
		if transfer.Err() != nil {
			return context.Cause(transfer)
		}
		return err
	}

	remote, err := m.connect(transfer, silence)
	if err != nil {
		return chosen, cause(err)
	}
	defer remote.Close()
	defer func() { err = remote.mask(err) }()
	offer, err := remote.AdvertisedReferencesContext(transfer)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) || errors.Is(err, packp.ErrEmptyAdvRefs) || err == nil && offer.IsEmpty() {
		return chosen, ErrNoCommit
	} else if err != nil {
		return chosen, cause(gitproto.ExplainOffer(err))
	}
	chosen, err = choose(offer)
	if err != nil || m.cache.has(chosen.commit) {
		return chosen, err
	}

	preparing := newStallTimer(m.patience.preparing, "no data", cut)
	defer preparing.Stop()
	pack, err := m.requestPack(transfer, remote, offer, chosen.wants, limit)
	if err == nil {
		defer pack.Close()
		err = m.cache.addPack(ctx, preparing.watch(pack))
	}
	if err != nil {
		return chosen, fmt.Errorf("fetching %s: %w", chosen.commit, cause(err))
	}
	return chosen, nil
}

// offered finds a ref, and the commit behind an annotated tag.
func offered(offer *packp.AdvRefs, name plumbing.ReferenceName) (choice, bool) {
	object, found := offer.References[name.String()]
	commit, isTag := offer.Peeled[name.String()]
	if !isTag {
		commit = object
	}
	return choice{commit, []plumbing.Hash{object}, name}, found
}

// defaultBranch also names the branch, if the server tells it.
func defaultBranch(offer *packp.AdvRefs) (choice, error) {
	if offer.Head == nil {
		return choice{}, errors.New("the repository's default branch does not exist; name a branch")
	}
	chosen := choice{commit: *offer.Head, wants: []plumbing.Hash{*offer.Head}}
	for _, link := range offer.Capabilities.Get(capability.SymRef) {
		if name, found := strings.CutPrefix(link, "HEAD:"); found {
			chosen.ref = plumbing.ReferenceName(name)
		}
	}
	return chosen, nil
}

func (m *mirror) requestPack(ctx context.Context, remote session, offer *packp.AdvRefs, wants []plumbing.Hash, limit int64) (io.ReadCloser, error) {
	request := packp.NewUploadPackRequest()
	request.Wants = wants
	if head, err := m.cache.reference(plumbing.HEAD); err == nil && m.cache.has(head) {
		request.Haves = []plumbing.Hash{head}
	}
	acknowledgement := capability.MultiACK
	if offer.Capabilities.Supports(capability.MultiACKDetailed) {
		acknowledgement = capability.MultiACKDetailed
	}
	for _, wanted := range []capability.Capability{acknowledgement, capability.OFSDelta, capability.NoProgress, capability.Sideband64k} {
		if offer.Capabilities.Supports(wanted) {
			if err := request.Capabilities.Set(wanted); err != nil {
				return nil, err
			}
		}
	}
	response, err := remote.UploadPack(ctx, request)
	if err != nil {
		return nil, err
	}
	pack := http.MaxBytesReader(nil, response, limit)
	if request.Capabilities.Supports(capability.Sideband64k) {
		return readCloser{sideband.NewDemuxer(sideband.Sideband64k, pack), pack}, nil
	}
	return pack, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
