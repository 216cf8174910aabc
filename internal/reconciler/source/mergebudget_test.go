package source_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/testbed"
)

func TestOneLargeBlobUnderManyNamesIsNotMergedWithoutEnd(t *testing.T) {
	repo := testbed.NewRepo(t)
	const files = 40
	writeAll := func(content string) string {
		for i := range files {
			repo.Write(fmt.Sprint(i), content)
		}
		return repo.Commit("Edit")
	}
	ancestor, base := writeAll("a\n"), writeAll("b\n")
	repo.Write("large", strings.Repeat("x", 8<<20)+"\x00")
	blob := repo.Git("hash-object", "-w", "large")
	for i := range files {
		repo.Git("update-index", "--cacheinfo", fmt.Sprintf("100644,%s,%d", blob, i))
	}
	head := repo.Git("commit-tree", repo.Git("write-tree"), "-p", ancestor, "-m", "Grow")
	if _, _, err := historyOf(t, repo).Merge(base, head); !errors.Is(err, source.ErrOverBudget) {
		t.Errorf("got %v", err)
	}
}
