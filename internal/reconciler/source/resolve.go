package source

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

var (
	revisionSyntax = regexp.MustCompile(`^([^~^:{]+)((?:[~^]\d{0,9})*)$`)
	revisionStep   = regexp.MustCompile(`([~^])(\d*)`)
	hashPrefix     = regexp.MustCompile(`^[0-9a-f]{4,40}$`)

	errUnknownRevision = errors.New("no such branch, tag or commit here (a shallow clone may need `git fetch`)")
)

// resolve stands in for go-git's resolver, which prefers a short hash to a branch of
// that name and silently ignores suffixes such as @{1}.
func (r *Repository) resolve(ref string) (*object.Commit, error) {
	parts := revisionSyntax.FindStringSubmatch(ref)
	if parts == nil {
		return nil, errors.New("expected a branch, tag or hash, followed by any of ~N and ^N")
	}
	hash, err := r.lookUp(parts[1])
	if err != nil {
		return nil, err
	}
	commit, err := r.peel(hash)
	for _, step := range revisionStep.FindAllStringSubmatch(parts[2], -1) {
		number := 1
		if step[2] != "" {
			number, _ = strconv.Atoi(step[2]) // at most nine digits
		}
		generations, parent := number, 1
		if step[1] == "^" {
			generations, parent = min(number, 1), number
		}
		for ; generations > 0 && err == nil; generations-- {
			if parent > len(commit.ParentHashes) {
				return nil, fmt.Errorf("commit %s has no such parent", commit.Hash)
			}
			commit, err = r.store.commit(commit.ParentHashes[parent-1])
		}
	}
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return nil, errUnknownRevision
	}
	return commit, err
}

func (r *Repository) lookUp(name string) (plumbing.Hash, error) {
	if plumbing.IsHash(name) {
		return plumbing.NewHash(name), nil
	}
	for _, rule := range plumbing.RefRevParseRules {
		if hash, err := r.reference(plumbing.ReferenceName(fmt.Sprintf(rule, name))); err == nil && !hash.IsZero() {
			return hash, nil
		}
	}
	name = strings.ToLower(name)
	if !hashPrefix.MatchString(name) {
		return plumbing.ZeroHash, errUnknownRevision
	}
	return r.expand(name)
}

// expand finds the one commit whose hash starts with prefix.
func (r *Repository) expand(prefix string) (plumbing.Hash, error) {
	var matches []plumbing.Hash
	padded := plumbing.NewHash(prefix[:len(prefix)/2*2])
	err := r.store.find(func(storage *filesystem.Storage) (err error) {
		matches, err = storage.HashesWithPrefix(padded[:len(prefix)/2])
		matches = slices.DeleteFunc(matches, func(hash plumbing.Hash) bool {
			_, err := storage.EncodedObject(plumbing.CommitObject, hash)
			return err != nil || !strings.HasPrefix(hash.String(), prefix)
		})
		if err == nil && len(matches) == 0 {
			return plumbing.ErrObjectNotFound
		}
		return err
	})
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return plumbing.ZeroHash, errUnknownRevision
	} else if err != nil {
		return plumbing.ZeroHash, err
	}
	if len(slices.Compact(matches)) > 1 {
		return plumbing.ZeroHash, errors.New("several commits start with these digits")
	}
	return matches[0], nil
}

// peel follows annotated tags to their commit.
func (r *Repository) peel(hash plumbing.Hash) (*object.Commit, error) {
	for {
		commit, err := r.store.commit(hash)
		var tag object.Tag
		if err == nil || r.store.decode(plumbing.TagObject, hash, tag.Decode) != nil {
			return commit, err
		}
		hash = tag.Target
	}
}
