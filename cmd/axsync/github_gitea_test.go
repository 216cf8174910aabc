package main

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/github/giteatest"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
)

const giteaRepo = "repos/agents/fleet"

// giteaFleet is a gitFleet that is pushed to a real Gitea.
type giteaFleet struct {
	*gitFleet
	gitea *giteatest.Server
}

func newGiteaFleet(t *testing.T) *giteaFleet {
	t.Helper()
	f := &giteaFleet{gitea: giteatest.Start(t)}
	f.gitFleet = newGitFleet(t)
	f.gitea.Do(http.MethodPost, "orgs", `{"username":"agents"}`, nil)
	f.gitea.Do(http.MethodPost, "orgs/agents/repos", `{"name":"fleet","private":true,"default_branch":"main"}`, nil)
	f.Git("remote", "add", "origin", strings.Replace(f.gitea.URL, "//", "//x-access-token:"+f.gitea.Token+"@", 1)+"/agents/fleet.git")
	f.Git("push", "--quiet", "origin", "main")
	f.env = append(f.env, "GITHUB_TOKEN="+f.gitea.Token, "AXSYNC_WEBHOOK_SECRET=signing-secret")
	return f
}

// follow polls once an hour, so only webhooks can make anything happen.
func (f *giteaFleet) follow(args ...string) {
	log, _ := f.loop(append([]string{
		"--repo", f.gitea.URL + "/agents/fleet.git", "--github-repo", "agents/fleet", "--github-api", f.gitea.API,
		"--interval", "1h", "--drift-interval", "300ms", "--listen", "127.0.0.1:0",
	}, args...)...)
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(becomes(f.t, "listening.*synced", log))[1]
	f.gitea.Do(http.MethodPost, giteaRepo+"/hooks", `{"type":"gitea","active":true,"events":["push","pull_request"],
		"config":{"url":"http://`+address+`/webhook","content_type":"json","secret":"signing-secret"}}`, nil)
}

func (f *giteaFleet) push(branch string, files edits) string {
	head := f.branch(branch, files)
	f.Git("push", "--quiet", "origin", branch)
	return head
}

func (f *giteaFleet) open(branch, title string) int {
	var pull github.Pull
	testbed.Eventually(f.t, func() error {
		return f.gitea.Try(f.gitea.Token, http.MethodPost, giteaRepo+"/pulls", fmt.Sprintf(`{"base":"main","head":%q,"title":%q}`, branch, title), &pull)
	})
	return pull.Number
}

func (f *giteaFleet) merge(number int) string { return f.mergeBy("merge", number) }

func (f *giteaFleet) mergeBy(style string, number int) string {
	path := fmt.Sprintf("%s/pulls/%d", giteaRepo, number)
	testbed.Eventually(f.t, func() error {
		return f.gitea.Try(f.gitea.Token, http.MethodPost, path+"/merge", `{"Do":"`+style+`"}`, nil)
	})
	var pull github.Pull
	f.gitea.Do(http.MethodGet, path, "", &pull)
	return pull.MergeCommit
}

// posts shows comments or issues as "id state: body".
func (f *giteaFleet) posts(path string) func() string {
	return func() (text string) {
		var posts []struct {
			ID          int
			State, Body string
		}
		f.gitea.Do(http.MethodGet, giteaRepo+"/"+path, "", &posts)
		for _, post := range posts {
			text += fmt.Sprintf("post %d %s: %s\n", post.ID, post.State, post.Body)
		}
		return text
	}
}

func (f *giteaFleet) status(commit, context string) func() string {
	return func() string {
		var combined struct {
			Statuses []struct{ Context, Status, Description string }
		}
		f.gitea.Do(http.MethodGet, giteaRepo+"/commits/"+commit+"/status", "", &combined)
		for _, status := range combined.Statuses {
			if status.Context == context {
				return status.Status + ": " + status.Description
			}
		}
		return ""
	}
}

func TestGiteaFromPullRequestToDrift(t *testing.T) {
	t.Parallel()
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	f := newGiteaFleet(t)
	f.follow("--self-heal=false")
	becomes(t, "^success", f.status(f.Git("rev-parse", "main"), syncContext))

	f.push("topic", edits{"gateway.yaml": gatewayYAML("a.example.com", "new.example.com")})
	number := f.open("topic", "Reach a new host")
	comments := f.posts(fmt.Sprintf("issues/%d/comments", number))
	first := becomes(t, "Gains:\\*\\* `new.example.com:443`", comments)
	head := f.push("topic", edits{"worker.yaml": taskYAML("worker", "echo v2; exec sleep 1000")})
	second := becomes(t, "Restarts", comments)
	if id, _, _ := strings.Cut(first, ":"); !strings.HasPrefix(second, id+":") || strings.Count(second, "axsync:comment") != 1 {
		t.Errorf("the comment was not edited in place:\n%s", second)
	}
	becomes(t, "^success: Agents gain reach", f.status(head, planContext))

	reviewer := f.gitea.AddUser("reviewer")
	var team struct{ ID int }
	f.gitea.Do(http.MethodPost, "orgs/agents/teams", `{"name":"security","permission":"write","includes_all_repositories":true,"units":["repo.code","repo.pulls"]}`, &team)
	f.gitea.Do(http.MethodPut, fmt.Sprintf("teams/%d/members/reviewer", team.ID), "", nil)
	f.check(f.gitea.Try(reviewer, http.MethodPost, fmt.Sprintf("%s/pulls/%d/reviews", giteaRepo, number), `{"event":"APPROVED"}`, nil))

	merged := f.merge(number)
	becomes(t, "^success: in sync", f.status(merged, syncContext))
	becomes(t, "v2", func() string { return f.axsync(0, nil, "logs", "--local", "worker") })
	holds(t, becomes(t, "Merged and applied", comments), "the same, 1 updated, 1 restarted")

	// The branch moves on, and the approval must stay that of the head that was merged.
	f.push("topic", edits{"README.md": "Later\n"})
	checkApprovals(t, f.gitea, merged, head)

	issues := f.posts("issues?state=all&type=issues")
	f.openEgress("evil.example.com")
	becomes(t, "^post \\d+ open: .*evil.example.com", issues)
	becomes(t, "^failure", f.status(merged, driftContext))
	f.Git("pull", "--quiet", "origin", "main")
	f.axsync(0, nil, "apply", "--local", "--yes")
	becomes(t, "^post \\d+ closed: ", issues)
	becomes(t, "^success", f.status(merged, driftContext))

	f.push("typo", edits{"worker.yaml": strings.Replace(taskYAML("worker", "true"), "[sh,", "[no-such-program,", 1)})
	number = f.open("typo", "Run a program that is not there")
	comments = f.posts(fmt.Sprintf("issues/%d/comments", number))
	becomes(t, "Restarts", comments)
	becomes(t, "^failure: .*no-such-program", f.status(f.merge(number), syncContext))
	becomes(t, "not fully applied.*no-such-program", comments)
}

func checkApprovals(t *testing.T, gitea *giteatest.Server, merged, head string) {
	t.Helper()
	client, err := github.NewClient(github.Config{Repo: "agents/fleet", API: gitea.API, Token: gitea.Token})
	if err != nil {
		t.Fatal(err)
	}
	pull, err := client.MergedAs(t.Context(), merged)
	if err != nil || pull == nil || pull.Head.Commit != head {
		t.Fatalf("the pull request of the merge is %+v, %v; want the head %s", pull, err, head)
	}
	for approver, want := range map[string][]string{"Reviewer": {"reviewer"}, "agents/security": {"reviewer"}, "agents/owners": nil, giteatest.Admin: nil} {
		if got, err := client.Approvals(t.Context(), *pull, []string{approver}); err != nil || !cmp.Equal(got, want) {
			t.Errorf("the approvals of %s are %v, %v; want %v", approver, got, err, want)
		}
	}
}
