package source

import (
	"slices"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func TestDeletingASettingsDocumentTouchesEveryTask(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write("task.yaml", "kind: Task")
	repo.Write("team/own.yaml", "apiVersion: axsync.io/v1\nkind: Settings")
	since := repo.Commit("first")
	repo.Remove("team/own.yaml")
	deletion := repo.Commit("drop the Settings")
	repo.Write("other.yaml", "kind: Task")
	tip := repo.Commit("add another task")

	repository, _, err := OpenWorkTree(repo.Dir)
	testbed.Check(t, err)
	defer repository.Close()
	commits, known, err := repository.Touching(since, tip, []string{"task.yaml"})
	if !known || !slices.Equal(commits, []string{deletion}) {
		t.Errorf("got %v, %t, %v; want only %s", commits, known, err, deletion)
	}
}
