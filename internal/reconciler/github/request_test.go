package github

import (
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/testbed"
)

func TestAPageOfLargeCommentsIsNotKept(t *testing.T) {
	server := githubtest.New(t)
	client := newRig(t, server).client
	kept := func(comments int) int {
		number, before := server.OpenPull(commit, true), client.pages.Len()
		for range comments {
			server.AddComment(number, githubtest.Author, strings.Repeat("x", MaxBody))
		}
		if _, err := client.FindComment(t.Context(), number, "marker"); err != nil {
			t.Fatal(err)
		}
		return client.pages.Len() - before
	}
	kept(0) // This one also reads who we are.
	testbed.Equal(t, []int{kept(1), kept(3)}, []int{1, 0})
}
