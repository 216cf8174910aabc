package state

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// firstPage is how many entries a search reads once its limit has not been enough.
const firstPage = 200

// Query chooses from the history. Its zero value chooses all of it.
type Query struct {
	// Host matches each grant and revocation that overlaps it, so "*" answers for any host.
	Host *egress.Endpoint
	// Task is a name, and Atespace that of the objects.
	Task, Atespace string
	Since          time.Time
	// Keep, if set, is asked about each whole entry first.
	Keep func(Apply) bool
}

// Search returns up to limit entries, newest first, each with only the changes that the query
// chooses. Oldest is set if it came to the end of a history from which earlier entries are gone.
func (q Query) Search(ctx context.Context, store Store, owner Owner, limit int) (found []Apply, oldest time.Time, err error) {
	for read := min(limit, keptHistory); ; read = min(max(read*8, firstPage), keptHistory) {
		entries, err := store.History(ctx, owner, read)
		if err != nil {
			return nil, oldest, err
		}
		found = nil
		for _, entry := range entries {
			if len(found) == limit {
				break
			}
			if entry.Time.Before(q.Since) {
				continue
			}
			if chosen, matches := q.choose(entry); matches {
				found = append(found, chosen)
			}
		}
		if len(entries) < read || len(found) == limit {
			return found, oldest, nil
		}
		// An order can be recorded after entries that are later, so one early entry ends no search.
		isPast := !slices.ContainsFunc(entries[max(0, read-MaxRecentOrders-1):], func(entry Apply) bool { return !entry.Time.Before(q.Since) })
		switch {
		case isPast && read > MaxRecentOrders, read == keptHistory && entries[read-1].Time.Before(q.Since):
			return found, oldest, nil
		case read == keptHistory:
			return found, entries[read-1].Time, nil
		}
	}
}

// AsksForChanges reports whether the query looks inside entries.
func (q Query) AsksForChanges() bool { return q.Host != nil || q.Task != "" }

func (q Query) choose(entry Apply) (_ Apply, matches bool) {
	if q.Keep != nil && !q.Keep(entry) {
		return entry, false
	}
	if !q.AsksForChanges() {
		return entry, true
	}
	var chosen []AppliedChange
	for change := range entry.All() {
		isOtherTask := q.Task != "" && (change.Kind != manifest.KindTask || change.Name != q.Task)
		if isOtherTask || q.Atespace != "" && change.Atespace != q.Atespace {
			continue
		}
		if q.Host == nil || q.narrow(&change) {
			chosen = append(chosen, change)
		}
	}
	entry.Changes, entry.More, entry.Omitted = chosen, nil, 0
	return entry, chosen != nil || q.choosesApproval(entry.Approval) || q.choosesOrder(entry)
}

// narrow leaves of a change what concerns the host, and reports whether that is anything.
func (q Query) narrow(change *AppliedChange) bool {
	count := 0
	for _, targets := range []*[]string{&change.Granted, &change.Revoked, &change.Weakened, &change.Strengthened} {
		*targets = slices.DeleteFunc(slices.Clone(*targets), func(target string) bool { return !q.overlaps(target) })
		count += len(*targets)
	}
	for _, list := range []*[]egress.Credential{&change.CredentialsGranted, &change.CredentialsRevoked} {
		*list = slices.DeleteFunc(slices.Clone(*list), func(credential egress.Credential) bool { return !q.overlaps(credential.Target) })
		count += len(*list)
	}
	return count > 0
}

func (q Query) overlaps(entry string) bool {
	target, _ := egress.SplitEntry(entry)
	host, port, _ := strings.Cut(target, ":")
	_, asked, _ := strings.Cut(q.Host.Target(), ":")
	covers := func(pattern, host string) bool {
		return pattern == host || slices.Contains(egress.PatternsCovering(host), pattern)
	}
	return (covers(host, q.Host.Host) || covers(q.Host.Host, host)) && (port == asked || port == "*" || asked == "*")
}

func (q Query) choosesApproval(approval *Approval) bool {
	if approval == nil {
		return false
	}
	hasTask := slices.ContainsFunc(approval.Tasks, func(task string) bool {
		atespace, name, _ := strings.Cut(task, "/")
		return (q.Task == "" || q.Task == name) && (q.Atespace == "" || q.Atespace == atespace)
	})
	return (hasTask || q.Task+q.Atespace == "") && (q.Host == nil || slices.ContainsFunc(approval.Hosts, q.overlaps))
}

// choosesOrder finds a block, and its end, even if that took the host from no task.
func (q Query) choosesOrder(entry Apply) bool {
	verb, target, _ := strings.Cut(entry.Summary, " ")
	return q.Task == "" && (verb == "blocked" || verb == "unblocked") && q.overlaps(target)
}
