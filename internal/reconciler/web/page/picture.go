package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/manifest"
)

// The picture's measures, in the units of its viewBox.
const (
	rowHeight     = 36
	nodeHeight    = 28
	headingHeight = 26
	charWidth     = 8
	tasksPerGroup = 3
)

type column struct{ X, Width int }

var taskColumn, gatewayColumn, hostColumn = column{1, 210}, column{320, 200}, column{660, 339}

// picture draws tasks → Gateways → hosts.
type picture struct {
	Height int
	Nodes  []node
	Edges  []edge
	// MoreGroups and MoreHosts count what did not fit.
	MoreGroups, MoreHosts int
	// Repeats says that a Gateway has several nodes.
	Repeats bool
}

type node struct {
	column
	Y                         int
	Label, Title, Link, Class string
	// Mark is a word at the node's right end.
	Mark string
}

type edge struct{ Path, Class string }

// host is one target, with the rule by which each Gateway's node reaches it.
type host struct {
	egress.Rule
	wires []wire
}

type wire struct {
	gateway node
	rule    egress.Rule
}

// draw puts first what a reviewer must not miss: wildcards, then credentials.
func draw(groups []reaching, maxGroups, maxHosts int) picture {
	groups = slices.DeleteFunc(slices.Clone(groups), func(group reaching) bool { return len(group.rules) == 0 })
	var wide, narrow []reaching
	for _, group := range groups {
		if slices.ContainsFunc(group.rules, isWildcard) {
			wide = append(wide, group)
		} else {
			narrow = append(narrow, group)
		}
	}
	shown := firstOf(append(wide, narrow...), maxGroups)
	taskRows, targets := 0, map[string]bool{}
	for _, group := range shown {
		taskRows += min(len(group.Tasks), tasksPerGroup)
		for _, rule := range group.rules {
			targets[rule.Target()] = true
		}
	}
	hostRows := min(len(targets), maxHosts)
	p := picture{Height: headingHeight + rowHeight*max(taskRows, hostRows), MoreGroups: len(groups) - len(shown), MoreHosts: len(targets) - hostRows}

	var wires []wire
	row, marks := 0, gatewayMarks(shown)
	for place, group := range shown {
		tasks := taskNodes(group.Group)
		for i := range tasks {
			tasks[i].Y, row = p.place(row, taskRows), row+1
		}
		gateway := gatewayNode(group.Group, (tasks[0].Y+tasks[len(tasks)-1].Y)/2)
		gateway.Mark, p.Repeats = marks[place], p.Repeats || marks[place] != ""
		for _, task := range tasks {
			p.add(task)
			p.connect(task, gateway, "")
		}
		p.add(gateway)
		for _, rule := range group.rules {
			wires = append(wires, wire{gateway, rule})
		}
	}
	p.addHosts(hostsOf(wires, maxHosts))
	return p
}

// place spreads a column's rows over the picture's height.
func (p *picture) place(row, rows int) int {
	return headingHeight + (p.Height-headingHeight)*(2*row+1)/(2*rows) - nodeHeight/2
}

func taskNodes(group *view.Group) []node {
	named := group.Tasks
	if len(named) > tasksPerGroup {
		named = named[:tasksPerGroup-1]
	}
	var nodes []node
	for _, task := range named {
		nodes = append(nodes, node{column: taskColumn, Label: nameOf(task.Key), Link: taskPath(task.Key)})
	}
	if more := len(group.Tasks) - len(named); more > 0 {
		nodes = append(nodes, node{column: taskColumn, Label: "and " + number(more) + " more", Link: groupPath(group), Class: "more"})
	}
	return nodes
}

func gatewayNode(group *view.Group, y int) node {
	gateway := node{column: gatewayColumn, Y: y, Label: gatewayLabel(group), Link: groupPath(group), Class: "gateway"}
	if group.Gateway == "" {
		gateway.Class = "more"
	}
	return gateway
}

func gatewayLabel(group *view.Group) string {
	if group.Gateway == "" {
		return "no Gateway"
	}
	return nameOf(manifest.Key{Atespace: group.Atespace, Name: group.Gateway})
}

// gatewayMarks tells apart the groups that share a Gateway. One node for them all would
// show each of their tasks reaching every host.
func gatewayMarks(groups []reaching) []string {
	totals, numbers, marks := map[string]int{}, map[string]int{}, make([]string, len(groups))
	for _, group := range groups {
		totals[gatewayLabel(group.Group)]++
	}
	for i, group := range groups {
		label := gatewayLabel(group.Group)
		numbers[label]++
		if totals[label] > 1 {
			marks[i] = fmt.Sprintf("%d of %d", numbers[label], totals[label])
		}
	}
	return marks
}

// classOf is also the word that marks a host, so that colour is not the only sign.
func classOf(rule egress.Rule) string {
	switch {
	case isWildcard(rule):
		return "wildcard"
	case len(rule.Headers) > 0:
		return "credential"
	}
	return ""
}

// hostsOf keeps the marked hosts, and orders all so that few lines cross.
func hostsOf(wires []wire, limit int) []*host {
	var hosts []*host
	byTarget := map[string]*host{}
	for _, from := range wires {
		h := byTarget[from.rule.Target()]
		if h == nil {
			h = &host{}
			byTarget[from.rule.Target()], hosts = h, append(hosts, h)
		}
		if h.wires = append(h.wires, from); len(h.Headers) == 0 {
			h.Rule = from.rule
		}
	}
	rank := map[string]int{"wildcard": -2, "credential": -1}
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(rank[classOf(a.Rule)], rank[classOf(b.Rule)]) })
	hosts = firstOf(hosts, limit)
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(a.pull(), b.pull()) })
	return hosts
}

// pull is the mean height of the Gateways that lead to the host.
func (h *host) pull() (y int) {
	for _, from := range h.wires {
		y += from.gateway.Y
	}
	return y / len(h.wires)
}

// limits is the mark of a host for which some Gateway has request rules.
func (h *host) limits() string {
	if slices.ContainsFunc(h.wires, func(from wire) bool { return from.rule.Requests == nil }) {
		return "partly limited"
	}
	return "limited"
}

func (p *picture) addHosts(hosts []*host) {
	for row, h := range hosts {
		class := classOf(h.Rule)
		to := node{column: hostColumn, Y: p.place(row, len(hosts)), Label: h.Target(), Link: reachPath(h.Target()), Class: class, Mark: class}
		if slices.ContainsFunc(h.wires, func(from wire) bool { return from.rule.Requests != nil }) {
			to.Mark = strings.TrimPrefix(to.Mark+", "+h.limits(), ", ")
		}
		p.add(to)
		for _, from := range h.wires {
			p.connect(from.gateway, to, classOf(from.rule))
		}
	}
}

func (p *picture) add(n node) {
	const padding = 20
	n.Title = n.Label
	// Names and hosts are ASCII. The end of a host says whose it is, so the middle goes.
	if room := (n.Width-padding)/charWidth - len(n.Mark)*4/5; len(n.Label) > room {
		n.Label = n.Label[:room/3] + "…" + n.Label[len(n.Label)-(room-room/3-1):]
	}
	p.Nodes = append(p.Nodes, n)
}

func (p *picture) connect(from, to node, class string) {
	x1, y1, x2, y2 := from.X+from.Width, from.Y+nodeHeight/2, to.X, to.Y+nodeHeight/2
	p.Edges = append(p.Edges, edge{fmt.Sprintf("M%d %dC%d %[2]d %[3]d %d %d %[4]d", x1, y1, (x1+x2)/2, y2, x2), class})
}
