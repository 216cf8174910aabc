package sync

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// History reads a fleet as it was at earlier commits.
type History struct {
	// Repository is nil outside Git.
	Repository *source.Repository
	// Prefix is where the files of the fleet's revisions lie in the repository, and Path is
	// the fleet, or a part of it, among those.
	Prefix, Path string
	Options      manifest.Options

	// recent holds the two commits of a rollback, which each pass needs.
	recent map[string]*Loaded
	// tip is the newest commit that has been read, valid or not. Files, if set, are on disk and
	// stand in for it, and committed is what it holds itself.
	tip              string
	files, committed *Loaded
	// accepted are the last two commits that a loop has taken in a row, which a trail need not read again.
	accepted [2]*Loaded
	trail    *trail
}

var errNoHistory = errors.New("the fleet is not in a Git repository")

// load reads a commit, valid or not.
func (h *History) load(ref string) (*Loaded, error) {
	if h.Repository == nil {
		return nil, errNoHistory
	}
	revision, err := h.Repository.At(ref)
	if err != nil {
		return nil, err
	}
	desired := h.desired()
	return desired.Load(revision)
}

// At returns the fleet at a commit, where it must be valid.
func (h *History) At(ref string) (*Loaded, error) {
	if loaded := h.recent[ref]; loaded != nil {
		return loaded, nil
	}
	loaded, err := h.load(ref)
	if err != nil {
		return nil, err
	}
	if err := invalid(loaded.Errors); err != nil {
		return nil, fmt.Errorf("the fleet is not valid at %.7s: %w", loaded.Commit, err)
	}
	if h.recent == nil || len(h.recent) >= 3 {
		h.recent = map[string]*Loaded{}
	}
	h.recent[loaded.Commit] = loaded
	return loaded, nil
}

// isBefore reports whether older is a strict ancestor of newer. Either may be empty.
func (h *History) isBefore(older, newer string) (bool, error) {
	if h.Repository == nil || older == "" || newer == "" {
		return false, nil
	}
	return h.Repository.IsStrictAncestor(older, newer)
}

// TrailerAllowsPrune reports whether a commit after applied, up to tip, lifts the prune
// guard. A trailer that was already applied allows nothing more. Repository may be nil.
func TrailerAllowsPrune(repository *source.Repository, applied, tip string) (bool, error) {
	if repository == nil || tip == "" || tip == applied {
		return false, nil
	}
	// After a rewrite of history, commits that were applied long ago look new.
	if follows, err := repository.IsStrictAncestor(applied, tip); err != nil {
		return false, err
	} else if !follows {
		applied = ""
	}
	return repository.HasTrailer(applied, tip, plan.PruneTrailer, "true")
}

func invalid(diagnostics []manifest.Diagnostic) error {
	if len(diagnostics) == 0 {
		return nil
	}
	first := diagnostics[0]
	if first.Line > 0 {
		first.File += ":" + strconv.Itoa(first.Line)
	}
	return errors.New(andMore(strings.TrimPrefix(first.File+": "+first.Message, ": "), len(diagnostics)))
}

// andMore puts the count first, since a commit status is cut at its end.
func andMore(first string, count int) string {
	if count == 1 {
		return first
	}
	return fmt.Sprintf("%d errors, first %s", count, first)
}

// AuthorsOf gives the addresses of those who wrote the commits from base to head.
func AuthorsOf(repository *source.Repository, base, head string) (emails []string) {
	for _, author := range repository.Authors(base, head) {
		emails = append(emails, author.Email)
	}
	return emails
}
