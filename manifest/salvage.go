package manifest

import (
	"cmp"
	"crypto/sha256"
	"path"
	"regexp"
	"slices"

	"github.com/axsync/axsync/egress"
)

// anyAtespace in a group's key stands for one that is not known.
const anyAtespace = "*"

// salvage puts over the last readable fleet the Gateways and Tasks that an invalid revision
// leaves in no doubt. Reach is taken away by them, so a misreading must not get in.
func (l *Loader) salvage(lostSettings map[Key]Diagnostic) *Fleet {
	fleet := l.readable.draft()
	d := doubts{config: l.config, unseen: l.unseenGroups(), known: map[*node]bool{}}
	for key := range lostSettings {
		d.unseen.add(key.group())
	}
	for _, n := range l.graph.pending {
		switch {
		case n.gateway != nil && !d.about(n):
			fleet.Gateways.put(n.key, n.gateway, sameGateway)
		case n.task != nil && !d.about(n) && !lostItsModel(fleet.Tasks.Get(n.key), n.task):
			fleet.Tasks.put(n.key, n.task, sameTask)
		}
	}
	return fleet
}

// lostItsModel may mean only that the atespace's one Model is in a file that does not parse.
func lostItsModel(before, after *Task) bool {
	return after.Launch.Model == nil && before != nil && before.Launch.Model != nil
}

type doubts struct {
	config *config
	unseen set[Key]
	known  map[*node]bool
}

// about reports whether the object, or anything that it is made from, may be misread.
func (d doubts) about(n *node) bool {
	inDoubt, isKnown := d.known[n]
	if !isKnown {
		inDoubt = d.judge(n)
		d.known[n] = inDoubt
	}
	return inDoubt
}

func (d doubts) judge(n *node) bool {
	switch {
	case n.key == n.key.group():
		return d.isUnseen(n.key.Kind, n.key.Atespace)
	case !n.isSound():
		return true
	case n.key.Kind == KindGateway && (n.gateway == nil || !d.config.gatewaysAreSound):
		return true
	case n.key.Kind == KindTask && (slices.ContainsFunc(n.problems, func(p problem) bool { return !p.leavesReach }) || !d.config.tasksAreSound):
		return true
	case n.key.Kind == KindGateway || n.key.Kind == KindTask:
		return d.isUnseen(KindSettings, n.key.Atespace) || slices.ContainsFunc(n.uses, d.about)
	}
	return false
}

func (d doubts) isUnseen(kind Kind, atespace string) bool {
	return d.unseen.has(Key{Kind: kind, Atespace: atespace}) || d.unseen.has(Key{Kind: kind, Atespace: anyAtespace})
}

// isSound reports whether the object is defined once, and with no error.
func (n *node) isSound() bool { return len(n.documents) == 1 && !n.documents[0].broken }

// implicitKinds count for a task that does not name them, so nothing reports them as missing.
var implicitKinds = map[Kind]*regexp.Regexp{
	KindSettings: regexp.MustCompile(`(?i)\baxsync\.io/v\d|\bkind["']?\s*:\s*["']?Settings\b`),
	KindModel:    regexp.MustCompile(`(?i)\bkind["']?\s*:\s*["']?Model\b`),
}

// unseenGroups lists the groups of implicit kinds of which a document may not have been read.
func (l *Loader) unseenGroups() set[Key] {
	unseen := set[Key]{}
	for _, n := range l.graph.pending {
		// One that is gone may be in a file with errors, and otherwise was removed.
		if n.key.Kind == KindSettings && !n.isSound() && (len(n.documents) > 0 || len(l.tree.invalid) > 0) {
			unseen.add(n.key.group())
		}
	}
	for f := range l.tree.invalid {
		for _, group := range f.mayHold {
			unseen.add(group)
		}
		// With no text and no earlier revision to go by, a file is taken to be like its neighbours.
		if l.fleet == nil && f.hash == [sha256.Size]byte{} {
			for _, atespace := range l.tree.atespacesIn(path.Dir(f.path)) {
				for kind := range implicitKinds {
					unseen.add(Key{Kind: kind, Atespace: atespace})
				}
			}
		}
	}
	return unseen
}

func (t *tree) atespacesIn(dir string) []string {
	var atespaces []string
	for name := range t.children.at(dir) {
		for _, doc := range orZero(t.files[name]).documents {
			atespaces = append(atespaces, doc.Atespace)
		}
	}
	return distinct(atespaces)
}

var (
	documentStart = regexp.MustCompile(`(?m)^---`)
	// atespaceMention also takes a misspelt key, and namespace.
	atespaceMention = regexp.MustCompile(`(?i)\b(?:ates|namesp)\w*["']?\s*:?[ \t]*["']?([^\s"',}]*)`)
)

// groupsIn guesses from its text which implicit groups a file that cannot be read may have documents of.
func (s *scope) groupsIn(content []byte) []Key {
	var groups []Key
	for _, text := range documentStart.Split(string(content), -1) {
		for kind, sign := range implicitKinds {
			if !sign.MatchString(text) {
				continue
			}
			mentions := atespaceMention.FindAllStringSubmatch(text, -1)
			if mentions == nil {
				groups = append(groups, Key{Kind: kind, Atespace: cmp.Or(s.atespace, defaultAtespace)})
			}
			for _, mention := range mentions {
				group := Key{Kind: kind, Atespace: mention[1]}
				if !egress.IsLabel(group.Atespace) {
					group.Atespace = anyAtespace
				}
				groups = append(groups, group)
			}
		}
	}
	return groups
}
