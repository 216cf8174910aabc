package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
)

// teamsOnGitea is examples/teams on a real Gitea, with a member in each of its teams.
func teamsOnGitea(t *testing.T) (f *giteaFleet, tokens map[string]string) {
	f, tokens = newGiteaFleet(t), map[string]string{}
	f.Git("rm", "--quiet", "-r", ".")
	f.check(os.CopyFS(f.Dir, os.DirFS("../../examples/teams")))
	config, err := os.ReadFile(filepath.Join(f.Dir, "axsync.yaml"))
	f.check(err)
	f.Write("axsync.yaml", strings.NewReplacer("acme/", "agents/", "soak: 30m", "soak: 2s").Replace(string(config)))
	f.Commit("Start the teams")
	f.Git("push", "--quiet", "origin", "main")
	for name, member := range map[string]string{"research": "rita", "support": "sam", "platform": "pat"} {
		var team struct{ ID int }
		tokens[member] = f.gitea.AddUser(member)
		f.gitea.Do(http.MethodPost, "orgs/agents/teams", `{"name":"`+name+`","permission":"write","includes_all_repositories":true,"units":["repo.code","repo.pulls"]}`, &team)
		f.gitea.Do(http.MethodPut, fmt.Sprintf("teams/%d/members/%s", team.ID, member), "", nil)
	}
	return f, tokens
}

func TestGiteaTeamsReviewApartAndPromote(t *testing.T) {
	t.Parallel()
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	f, tokens := teamsOnGitea(t)
	const staging, prod = "axsync/teams/staging", "axsync/teams/prod"
	for _, environment := range []string{"prod", "staging"} {
		f.loop("--env", environment, "--repo", f.gitea.URL+"/agents/fleet.git", "--github-repo", "agents/fleet", "--github-api", f.gitea.API, "--interval", "500ms")
	}
	becomes(t, "^success", f.status(f.Git("rev-parse", "main"), prod))
	edited := func(name, old, next string) edits {
		content, err := os.ReadFile(filepath.Join(f.Dir, name))
		f.check(err)
		return edits{name: strings.Replace(string(content), old, next, 1)}
	}
	approve := func(member string, number int) {
		f.check(f.gitea.Try(tokens[member], http.MethodPost, fmt.Sprintf("%s/pulls/%d/reviews", giteaRepo, number), `{"event":"APPROVED"}`, nil))
	}

	researchHead := f.push("papers", edited("research/settings.yaml", "[arxiv.org]", "[arxiv.org, doi.org]"))
	f.branch("chat", edited("support/settings.yaml", "[tickets.example.com]", "[tickets.example.com, chat.example.com]"))
	supportHead := f.push("chat", edits{"support/README.md": "We chat.\n"})
	strayHead := f.push("stray", edits{"support/more.yaml": "apiVersion: axsync.io/v1\nkind: Settings\nmetadata: {name: more, atespace: research}\n" +
		"spec: {gateways: [{match: {name: agents}, add: [evil.example.com]}]}\n"})
	research, support := f.open("papers", "Read more papers"), f.open("chat", "Chat")
	f.open("stray", "Reach into research")
	becomes(t, `^failure: Denied by policy: owners: support/\*\* may define objects only in support`, f.status(strayHead, staging+" (plan)"))
	approve("sam", research)
	approve("sam", support)
	becomes(t, "^success", f.status(supportHead, prod+" (plan)"))
	becomes(t, `^pending: Needs approval: owners, from agents/research: \+doi.org:443`, f.status(researchHead, prod+" (plan)"))

	t.Log("one is squashed and one rebased, each on its own team's review")
	approve("rita", research)
	becomes(t, "^success", f.status(f.mergeBy("squash", research), prod))
	holds(t, f.history("--host", "chat.example.com")(), "Nothing in the history")
	becomes(t, "^success", f.status(f.mergeBy("rebase", support), prod))
	holds(t, f.history("--env", "prod", "--host", "doi.org")(), "Task research/reader-prod; approved by rita in pull request 1", "#1", "Read more papers", "author ", "!sam")
	holds(t, f.history("--env", "prod", "--host", "chat.example.com")(), "Task support/triage-prod; approved by sam in pull request 2", "#2", "!rita")

	t.Log("a host for all teams needs only the owners of the shared Gateway")
	f.Git("pull", "--quiet", "origin", "main")
	f.push("shared", edited("shared/gateway.yaml", "- host: pypi.org", "- host: pypi.org\n        - host: crates.io"))
	shared := f.open("shared", "Reach crates.io")
	approve("pat", shared)
	becomes(t, "^success", f.status(f.merge(shared), prod))
	holds(t, f.history("--env", "prod", "--host", "crates.io")(), "release/notes-prod, research/reader-prod, support/triage-prod; approved by pat")

	t.Log("a broken commit stops at staging, and its revocation does not")
	f.Git("pull", "--quiet", "origin", "main")
	f.branch("broken", edited("support/agents.yaml", "while true; do", "exit 3; while true; do"))
	f.push("broken", edited("support/settings.yaml", ", chat.example.com", ""))
	broken := f.open("broken", "Break the triage")
	approve("sam", broken)
	becomes(t, "^pending: deferred: waits for staging: support/triage-staging .*code 3", f.status(f.merge(broken), prod))
	holds(t, f.axsync(0, nil, "describe", "--local", "--env", "prod", "-a", "support", "task", "triage-prod"), "Running", "!exit 3", "-chat.example.com:443")
}
