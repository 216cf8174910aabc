package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// reachEdit is one host, right or credential that is granted or revoked.
type reachEdit struct {
	granted bool
	target  string
	// credential is empty when the edit is about the host itself.
	credential string
	// right is set when the edit is about something that may be done at the target.
	right string
	// unread says that the edit is only about passing TLS on unread, to a host that stays reachable.
	unread bool
}

func editsOf(change egress.Change) []reachEdit {
	var edits []reachEdit
	add := func(granted bool, targets []string, credentials []egress.Credential) {
		hasRights := speltOut(targets)
		for _, entry := range targets {
			edit := reachEdit{granted: granted, unread: granted && slices.Contains(change.Weakened, entry)}
			edit.target, edit.right = egress.SplitEntry(entry)
			if edit.right != "" || edit.unread || !hasRights[entry] {
				edits = append(edits, edit)
			}
		}
		for _, alike := range partition(credentials, func(c egress.Credential) [2]string { return [2]string{c.Target, c.Source} }) {
			text := strings.TrimPrefix(alike[0].Source, egress.KubernetesSecrets) + " in " + alike[0].Header
			for _, other := range alike[1:] {
				text += " or " + other.Header
			}
			edits = append(edits, reachEdit{granted: granted, target: alike[0].Target, credential: text})
		}
	}
	add(true, change.Added, change.CredentialsAdded)
	add(false, change.Removed, change.CredentialsRemoved)
	losesRights := speltOut(change.Removed)
	for _, target := range change.Strengthened {
		if !losesRights[target] {
			edits = append(edits, reachEdit{target: target, unread: true})
		}
	}
	return edits
}

// entry is the edit as egress.Change has it.
func (e reachEdit) entry() string { return strings.TrimSpace(e.target + " " + e.right) }

func (e reachEdit) read() egress.Entry { return egress.ParseEntry(e.entry()) }

func (e reachEdit) sign() string {
	if e.granted {
		return "+"
	}
	return "-"
}

// alert says why an edit deserves a second look, or is empty.
func (e reachEdit) alert() string {
	host, port, _ := strings.Cut(e.target, ":")
	switch {
	case e.credential != "":
		return "credential " + e.credential
	case e.right != "":
		return rightAlert(e.read().Right, e.granted)
	case e.unread && e.granted:
		return "weaker protocol: any TLS, unread"
	case e.unread:
		return "only unread TLS; HTTPS stays"
	case !e.granted:
		return ""
	case host == egress.AnyHost:
		return "EVERY HOST"
	case egress.IsWildcard(host):
		return "wildcard"
	case egress.IsWildcard(port):
		return "every port"
	}
	return ""
}

// reachGroup is the edits that come through one Gateway.
type reachGroup struct {
	// gateway is empty for tasks that have none.
	gateway string
	lines   []reachLine
}

type reachLine struct {
	reachEdit
	tasks   []*plan.Change
	origins []manifest.Origin
	// kept is what stays of a lost right.
	kept []egress.Permit
	use  *plan.Use
}

func (g reachGroup) title() string {
	if g.gateway == "" {
		return "No Gateway: implied by the tasks' own manifests"
	}
	return "Gateway " + g.gateway
}

func reachOf(changes []*plan.Change) []reachGroup {
	byGateway := map[string]map[reachEdit][]*plan.Change{}
	for _, change := range changes {
		gateway := ""
		if change.Kind == manifest.KindGateway {
			gateway = change.FullName()
		} else if change.Egress.Gateway != "" {
			gateway = change.Atespace + "/" + change.Egress.Gateway
		}
		for _, edit := range editsOf(change.Egress.Change) {
			if byGateway[gateway] == nil {
				byGateway[gateway] = map[reachEdit][]*plan.Change{}
			}
			tasks := byGateway[gateway][edit]
			if change.Kind == manifest.KindTask {
				tasks = append(tasks, change)
			}
			byGateway[gateway][edit] = tasks
		}
	}
	var groups []reachGroup
	for _, gateway := range slices.Sorted(maps.Keys(byGateway)) {
		group := reachGroup{gateway: gateway}
		for edit, tasks := range byGateway[gateway] {
			group.lines = append(group.lines, reachLine{reachEdit: edit, tasks: tasks})
		}
		slices.SortFunc(group.lines, func(a, b reachLine) int {
			return cmp.Or(cmp.Compare(a.sign(), b.sign()), cmp.Compare(a.entry(), b.entry()), cmp.Compare(a.credential, b.credential))
		})
		groups = append(groups, group)
	}
	return groups
}

// audience says whom an edit touches: "granted to 500 tasks, 498 running".
func (l reachLine) audience() string {
	verb := "revoked from "
	if l.granted {
		verb = "granted to "
	}
	running := 0
	for _, task := range l.tasks {
		if task.Running {
			running++
		}
	}
	count := len(l.tasks)
	whom := fmt.Sprintf("%s, %d running", display.Count(count, "task"), running)
	switch {
	case count == 0:
		return "changes no task's reach"
	case running == count:
		whom = display.Count(count, "running task")
	case !slices.ContainsFunc(l.tasks, func(task *plan.Change) bool { return task.Action != plan.Create }):
		whom = display.Count(count, "new task")
	}
	const maxNamed = 3
	if count <= maxNamed {
		whom += ": " + namesOf(l.tasks, maxNamed)
	}
	return verb + whom
}
