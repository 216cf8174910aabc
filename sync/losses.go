package sync

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// recordsTimeout is how long a first narrowing waits for the records, which only save it work.
const recordsTimeout = 3 * time.Second

// loss is reach that a revision takes from a task.
type loss struct {
	// of is the task, or its Gateway if the task cannot be read or has left Git.
	of manifest.Key
	// before is nil if it is not known, and all that after does not allow then goes.
	before *egress.Policy
	after  egress.Policy
}

// losses are what is still to be taken from tasks.
type losses struct {
	byTask map[manifest.Key][]loss
	// unread has the Gateway of each task that may run although no manifest of it can be read.
	unread map[manifest.Key]manifest.Key
}

func newLosses() losses {
	return losses{map[manifest.Key][]loss{}, map[manifest.Key]manifest.Key{}}
}

func (l losses) add(task, of manifest.Key, before, after egress.Policy) {
	if !before.Equal(after) && egress.Compare(before, after).Revokes() {
		l.byTask[task] = append(l.byTask[task], loss{of, &before, after})
	}
}

func (l losses) addUnknown(task manifest.Key, after egress.Policy) {
	l.byTask[task] = append(l.byTask[task], loss{of: task, after: after})
}

// addBetween notes what one revision takes from the one before. Keys has every task and
// Gateway that may differ.
func (l losses) addBetween(before, after *manifest.Fleet, keys []manifest.Key) {
	for _, key := range keys {
		old, next := before.Gateways.Get(key), after.Gateways.Get(key)
		if old == nil || next == nil || old.Digest == next.Digest {
			continue
		}
		for task, gateway := range l.unread {
			if gateway == key {
				l.add(task, key, old.Egress, next.Egress)
			}
		}
	}
	for _, key := range keys {
		switch old, next := before.Tasks.Get(key), after.Tasks.Get(key); {
		case old != nil && next != nil:
			l.add(key, key, before.EgressOf(old), after.EgressOf(next))
		case old != nil:
			l.add(key, key, before.EgressOf(old), after.EgressOf(old))
			l.unread[key] = gatewayKey(key.Atespace, old.Gateway)
		case next != nil:
			if _, wasUnread := l.unread[key]; wasUnread {
				l.addUnknown(key, after.EgressOf(next))
			}
			delete(l.unread, key)
		}
	}
}

func gatewayKey(atespace, name string) manifest.Key {
	return manifest.Key{Kind: manifest.KindGateway, Atespace: atespace, Name: name}
}

// events goes by the newest revision, so that nothing is taken that this has given back.
// Part limits them to the objects under a path.
func (l losses) events(newest *manifest.Fleet, part string) map[manifest.Key]lifecycle.Narrow {
	var followed []manifest.Key
	if part != "." {
		followed = newest.Under(part)
	}
	events := make(map[manifest.Key]lifecycle.Narrow, len(l.byTask))
	limits := map[string]func(egress.Policy) egress.Policy{}
	for key, pending := range l.byTask {
		pending = slices.DeleteFunc(slices.Clone(pending), func(one loss) bool {
			_, isFollowed := slices.BinarySearchFunc(followed, one.of, manifest.Key.Compare)
			return part != "." && !isFollowed
		})
		for i, one := range pending {
			if task := newest.Tasks.Get(key); task != nil {
				pending[i].after = newest.EgressOf(task)
			} else if gateway := newest.Gateways.Get(one.of); gateway != nil {
				pending[i].after = gateway.Egress
			}
		}
		if len(pending) == 0 {
			continue
		}
		likeness := likenessOf(pending)
		if limits[likeness] == nil {
			limits[likeness] = limitBy(pending)
		}
		events[key] = lifecycle.Narrow{Verb: "revoke", Limit: limits[likeness]}
	}
	return events
}

// likenessOf is equal for losses that take the same from any policy.
func likenessOf(pending []loss) (likeness string) {
	for _, one := range pending {
		if one.before != nil {
			likeness += one.before.Digest()
		}
		likeness += ">" + one.after.Digest() + " "
	}
	return likeness
}

// limitBy remembers its last answer, since the tasks that lose the same mostly have the same.
func limitBy(pending []loss) func(egress.Policy) egress.Policy {
	type answer struct{ given, left egress.Policy }
	var last atomic.Pointer[answer]
	return func(policy egress.Policy) egress.Policy {
		known := last.Load()
		if known == nil || !known.given.Equal(policy) {
			known = &answer{policy, take(policy, pending)}
			last.Store(known)
		}
		return known.left
	}
}

func take(policy egress.Policy, pending []loss) egress.Policy {
	for _, one := range pending {
		if one.before == nil {
			policy = egress.Within(policy, one.after)
		} else {
			policy = egress.Take(policy, *one.before, one.after)
		}
	}
	return policy
}

// firstLosses finds what a revision takes from tasks when no earlier one is at hand.
func (r *Reconciler) firstLosses(ctx context.Context, readable *manifest.Fleet) (losses, error) {
	bounded, cancel := context.WithTimeout(ctx, recordsTimeout)
	defer cancel()
	records, _ := r.State.Records(bounded, r.Owner()) // Without them, each task is looked at.

	found, atespaces := newLosses(), atespacesOf(slices.AppendSeq(readable.Tasks.Keys(), maps.Keys(records)))
	orders, err := r.Orders(ctx, atespaces)
	if err != nil {
		return found, err
	}
	// What a rollback has given back stays, unless a commit after it takes that.
	if from := orders.Rollback.From; from != "" {
		if left, err := r.History.At(from); err == nil {
			found.addBetween(left.Fleet, readable, left.Fleet.Keys())
			return found, nil
		}
	}
	if len(records) == 0 {
		actors, err := substrate.ListEach(ctx, atespaces, r.Substrate.Actors)
		for _, actor := range actors {
			if task := readable.Tasks.Get(actor.Key); task != nil {
				found.addUnknown(task.Key, readable.EgressOf(task))
			}
		}
		return found, err
	}
	for _, record := range records {
		if record.Task != nil {
			found.addSinceRecord(record, records, readable)
		}
	}
	return found, nil
}

func (l losses) addSinceRecord(record *state.Record, records map[manifest.Key]*state.Record, readable *manifest.Fleet) {
	key, recorded := record.Key, record.Task
	had, isKnown := state.PolicyOf(recorded, records)
	if recorded.Quarantine != nil {
		had = recorded.Quarantine.Egress
	}
	if task := readable.Tasks.Get(key); task != nil {
		switch after := readable.EgressOf(task); {
		case recorded.Intent.Kind == state.Change || !isKnown && recorded.EgressDigest != after.Digest():
			l.addUnknown(key, after)
		case isKnown:
			l.add(key, key, had, after)
		}
		return
	}
	if isKnown && len(had) == 0 {
		return
	}
	gateway := gatewayKey(key.Atespace, recorded.Gateway)
	l.unread[key] = gateway
	if old, next := records[gateway], readable.Gateways.Get(gateway); old != nil && next != nil {
		l.add(key, gateway, old.Shared.Egress, next.Egress)
	}
}
