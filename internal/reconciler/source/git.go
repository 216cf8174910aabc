package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
)

// GitOptions says which branch to follow, and how to reach it.
type GitOptions struct {
	URL      string // https, http, ssh, user@host:path, file, or a path
	Branch   string // a branch or a tag, by its short or its full name; "" is the remote's default
	CacheDir string // "" is axsync/git in the user's cache directory; unused for a path
	// Token is asked before each HTTPS poll, unless the URL has credentials. It may be nil.
	Token func(context.Context) (string, error)
	// SSHKeyFile and KnownHostsFile default to the agent and the usual files.
	SSHKeyFile, KnownHostsFile string
}

// Git is a Source that follows a branch. It needs no git program.
type Git struct {
	url, branch string
	// refs are what branch may mean. Once one is found it is the only one, so that a new branch
	// cannot take the place of a tag.
	refs       []plumbing.ReferenceName
	repository *Repository
	mirror     *mirror // nil for a repository on this machine, which is read in place
	last       Revision
	polled     atomic.Pointer[string]
	// submoduleWait bounds how long the rest of a revision, with its revocations, waits for submodules.
	submoduleWait time.Duration
	hints         chan struct{}
}

var _ Source = (*Git)(nil)

// OpenGit prepares to follow a branch. The first Poll is the first to use the network.
func OpenGit(options GitOptions) (*Git, error) {
	endpoint, err := transport.NewEndpoint(options.URL)
	if err != nil || options.URL == "" {
		// Nothing tells which part of it is the password, so neither it nor the cause is quoted.
		return nil, errors.New("the repository's URL is not valid; escape a password's / and % as %2F and %25")
	}
	git := &Git{url: display.Redact(options.URL), branch: options.Branch, submoduleWait: 10 * time.Second, hints: make(chan struct{}, 1)}
	if err := git.open(endpoint, options); err != nil {
		return nil, fmt.Errorf("%s: %w", git.url, err)
	}
	return git, nil
}

func (g *Git) open(endpoint *transport.Endpoint, options GitOptions) (err error) {
	g.refs = refsNamed(g.branch)
	if g.branch != "" && g.refs[0].Validate() != nil {
		return fmt.Errorf("%q is not a valid branch name", g.branch)
	}
	if endpoint.Protocol == "file" {
		g.repository, err = openPath(endpoint.Path)
	} else {
		g.mirror, err = openMirror(endpoint, endpoint, options)
	}
	if err != nil {
		return err
	}
	if g.mirror != nil {
		g.repository = g.mirror.cache.Repository
	}
	lifetime, stop := context.WithCancel(context.Background())
	g.repository.modules.fetching = &fetching{options: options, home: endpoint, arrived: g.Hint, lifetime: lifetime, stop: stop}
	return nil
}

// Repository gives the history. For a remote it holds only the followed branch, as of the last Poll.
func (g *Git) Repository() *Repository { return g.repository }

// Hints fires after Hint.
func (g *Git) Hints() <-chan struct{} { return g.hints }

// Hint says, from any goroutine, that the branch may have moved.
func (g *Git) Hint() { parallel.Wake(g.hints) }

// Tip is the commit that Poll returned last, or "". Any goroutine may ask.
func (g *Git) Tip() string {
	if commit := g.polled.Load(); commit != nil {
		return *commit
	}
	return ""
}

// IsDamaged reports whether an object could not be read. The next Poll mends that.
func (g *Git) IsDamaged() bool { return g.repository.store.damaged.Load() }

// FetchPull makes sure that the repository holds a pull request's head. It is called by the
// goroutine that polls.
func (g *Git) FetchPull(ctx context.Context, number int, head string) error {
	return g.FetchRef(ctx, fmt.Sprintf("refs/pull/%d/head", number), head)
}

// FetchRef is FetchPull for any ref.
func (g *Git) FetchRef(ctx context.Context, ref, head string) error {
	has := func() bool {
		_, err := g.repository.store.commit(plumbing.NewHash(head))
		return plumbing.IsHash(head) && err == nil
	}
	if g.mirror != nil && !has() {
		if err := g.mirror.fetchRef(ctx, plumbing.ReferenceName(ref)); err != nil {
			return fmt.Errorf("%s: %w", g.url, err)
		}
	}
	if !has() {
		return fmt.Errorf("%s: %s does not lead to %.7s", g.url, ref, head)
	}
	return nil
}

// Poll returns the branch's tip, fetching it if it is new. It gives up on a transfer that stands still.
// A submodule is fetched when the revision's reader enters it, who waits only briefly, and while ctx lasts.
// One that could not be read makes the same commit move again once it can.
func (g *Git) Poll(ctx context.Context) (Revision, bool, error) {
	wasDamaged := g.IsDamaged()
	revision, moved, err := g.poll(ctx)
	if err != nil && g.mirror != nil && !wasDamaged && g.IsDamaged() {
		revision, moved, err = g.poll(ctx)
	}
	if err != nil {
		return Revision{}, false, fmt.Errorf("%s: %w", g.url, err)
	}
	return revision, moved, nil
}

func (g *Git) poll(ctx context.Context) (Revision, bool, error) {
	store := g.repository.store
	if g.repository.modules.takeDamage() || g.IsDamaged() {
		g.last = Revision{} // the caller could not read all of it
	}
	tip, err := g.tip(ctx)
	if err != nil {
		return Revision{}, false, err
	}
	if tip.String() == g.last.Commit && !g.last.FS.(treeFS).root.project.reading.retry() {
		return g.last.unchanged(), false, nil
	}
	commit, err := store.commit(tip)
	if err != nil {
		return Revision{}, false, store.unreadable(tip, err)
	}
	if _, err := store.tree(commit.TreeHash); err != nil {
		return Revision{}, false, err
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	time.AfterFunc(g.submoduleWait, stopWaiting)
	revision := g.repository.revision(commit).Trusted(waiting).Since(g.last)
	g.last = revision
	g.polled.Store(&revision.Commit)
	return revision, true, nil
}

func (g *Git) tip(ctx context.Context) (plumbing.Hash, error) {
	if g.mirror != nil {
		chosen, err := g.mirror.update(ctx, g.choose)
		return chosen.commit, err
	}
	g.repository.store.damaged.Store(false)
	for _, name := range g.refs {
		hash, err := g.repository.reference(name)
		if errors.Is(err, plumbing.ErrReferenceNotFound) {
			continue
		}
		g.refs = []plumbing.ReferenceName{name}
		if commit, err := g.repository.peel(hash); err == nil {
			hash = commit.Hash
		}
		return hash, errors.Join(err, ctx.Err())
	}
	return plumbing.ZeroHash, g.missing()
}

func (g *Git) choose(offer *packp.AdvRefs) (choice, error) {
	if g.branch == "" {
		return defaultBranch(offer)
	}
	for _, name := range g.refs {
		if chosen, found := offered(offer, name); found {
			g.refs = []plumbing.ReferenceName{name}
			return chosen, nil
		}
	}
	return choice{}, g.missing()
}

// refsNamed lists what a name may mean, in the order in which git clone tries them.
func refsNamed(name string) []plumbing.ReferenceName {
	switch full := plumbing.ReferenceName(name); {
	case name == "":
		return []plumbing.ReferenceName{plumbing.HEAD}
	case full.IsBranch(), full.IsTag():
		return []plumbing.ReferenceName{full}
	}
	return []plumbing.ReferenceName{plumbing.NewBranchReferenceName(name), plumbing.NewTagReferenceName(name)}
}

func (g *Git) missing() error {
	switch {
	case g.branch == "":
		return ErrNoCommit
	case g.refs[0].IsTag():
		return fmt.Errorf("the repository has no tag %q", g.refs[0].Short())
	}
	return fmt.Errorf("the repository has no branch %q", g.branch)
}

// Close releases the repository and the cache.
func (g *Git) Close() error {
	if g.mirror != nil {
		return g.mirror.cache.close()
	}
	return g.repository.Close()
}
