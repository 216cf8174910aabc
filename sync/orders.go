package sync

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	stdsync "sync"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// MaxOrders is how many blocks, and how many quarantines of Gateways, can stand at once.
const MaxOrders = 200

// orderBook reads and writes one owner's standing orders. Each atespace in which the owner
// has tasks keeps a copy, and the one with the highest serial counts. Any goroutine may use it.
type orderBook struct {
	client *substrate.Client
	mark   string

	mutex  stdsync.Mutex
	latest *state.Orders
	copies map[string]*ordersCopy
}

// ordersCopy is what is known of one atespace's journal.
type ordersCopy struct {
	mutex          stdsync.Mutex
	number, serial int
	// readFrom is when the last read began.
	readFrom time.Time
}

func newOrderBook(client *substrate.Client, mark string) *orderBook {
	return &orderBook{client: client, mark: mark, latest: &state.Orders{}, copies: map[string]*ordersCopy{}}
}

func (r *Reconciler) orders() *orderBook {
	if r.orderBook == nil {
		r.orderBook = newOrderBook(r.Substrate, r.mark())
	}
	return r.orderBook
}

// Orders reads the standing orders from the atespaces given.
func (r *Reconciler) Orders(ctx context.Context, atespaces []string) (*state.Orders, error) {
	err := r.orders().refreshAll(ctx, atespaces)
	return r.orders().current(), err
}

// OrdersFor reads the standing orders of the fleet that owns an actor.
func (t Target) OrdersFor(ctx context.Context, actor *substrate.Actor) (*state.Orders, error) {
	mark, _ := actor.Template.Parts()
	book := newOrderBook(t.Substrate, mark)
	err := book.refresh(ctx, actor.Atespace)
	return book.current(), err
}

// current is never nil, and nobody edits it.
func (b *orderBook) current() *state.Orders {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.latest
}

func (b *orderBook) copyIn(atespace string) *ordersCopy {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.copies[atespace] == nil {
		b.copies[atespace] = &ordersCopy{}
	}
	return b.copies[atespace]
}

func (b *orderBook) atespaces() []string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.Sorted(maps.Keys(b.copies))
}

// refreshAll also reads all that it has read before if one of the atespaces is new, since
// that has no copy yet.
func (b *orderBook) refreshAll(ctx context.Context, atespaces []string) error {
	known := b.atespaces()
	isNew := func(atespace string) bool {
		_, isKnown := slices.BinarySearch(known, atespace)
		return !isKnown
	}
	if slices.ContainsFunc(atespaces, isNew) {
		atespaces = slices.Concat(atespaces, known)
	}
	return parallel.Each(ctx, len(atespaces), substrate.Concurrency, func(i int) error { return b.refresh(ctx, atespaces[i]) })
}

// refresh lets one read answer all who asked before it began.
func (b *orderBook) refresh(ctx context.Context, atespace string) error {
	asked, held := time.Now(), b.copyIn(atespace)
	held.mutex.Lock()
	defer held.mutex.Unlock()
	if held.readFrom.After(asked) {
		return nil
	}
	began := time.Now()
	number, content, err := b.client.LatestOrders(ctx, substrate.Journal{Atespace: atespace, OwnerMark: b.mark}, held.number)
	if err == nil && content != nil {
		held.serial, err = b.takeIn(content)
	}
	if err != nil {
		return fmt.Errorf("reading the standing orders in atespace %s: %w", atespace, err)
	}
	held.number, held.readFrom = number, began
	return nil
}

func (b *orderBook) takeIn(content []byte) (serial int, err error) {
	var orders state.Orders
	if err := json.Unmarshal(content, &orders); err != nil {
		return 0, err
	}
	if orders.FormatVersion > state.OrdersVersion {
		return 0, fmt.Errorf("they have format %d, and this axsync reads up to format %d: upgrade axsync", orders.FormatVersion, state.OrdersVersion)
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if orders.Serial > b.latest.Serial {
		b.latest = &orders
	}
	return orders.Serial, nil
}

// give stores what edit makes of the orders. Atespaces is sorted and not empty; writers
// agree through the first.
func (b *orderBook) give(ctx context.Context, atespaces []string, entry state.Apply, edit func(*state.Orders) error) error {
	entry.Time = time.Now().UTC()
	isOurs := func(other state.Apply) bool { return other.Time.Equal(entry.Time) && other.By == entry.By }
	for {
		if err := b.refreshAll(ctx, atespaces); err != nil {
			return err
		}
		next := *b.current()
		if slices.ContainsFunc(next.Recent, isOurs) {
			return b.spread(ctx, atespaces)
		}
		next.Blocks, next.Quarantines = slices.Clone(next.Blocks), slices.Clone(next.Quarantines)
		if err := edit(&next); err != nil {
			return err
		}
		if max(len(next.Blocks), len(next.Quarantines)) > MaxOrders {
			return fmt.Errorf("%d such orders stand already, which is the limit; put some of them into Git, and end those", MaxOrders)
		}
		next.FormatVersion, next.Serial = state.OrdersVersion, next.Serial+1
		next.Recent = append(slices.Clone(next.Recent[max(0, len(next.Recent)-state.MaxRecentOrders+1):]), entry)
		if err := b.store(ctx, atespaces[0], &next); err != nil {
			return err
		}
	}
}

// spread copies the orders to those of the atespaces that lack them.
func (b *orderBook) spread(ctx context.Context, atespaces []string) error {
	return parallel.Each(ctx, len(atespaces), substrate.Concurrency, func(i int) error {
		for {
			orders := b.current()
			if _, serial := b.copyIn(atespaces[i]).position(); serial >= orders.Serial {
				return nil
			}
			if err := cmp.Or(b.store(ctx, atespaces[i], orders), b.refresh(ctx, atespaces[i])); err != nil {
				return err
			}
		}
	})
}

func (c *ordersCopy) position() (number, serial int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.number, c.serial
}

// store does nothing if another writer has taken the number. The next refresh tells.
func (b *orderBook) store(ctx context.Context, atespace string, orders *state.Orders) error {
	content, err := json.Marshal(orders)
	if err != nil {
		return err
	}
	number, _ := b.copyIn(atespace).position()
	if err := apply.NewUrgent(b.client).AppendOrders(ctx, substrate.Journal{Atespace: atespace, OwnerMark: b.mark}, number+1, content); err != nil {
		return fmt.Errorf("storing the standing orders in atespace %s: %w", atespace, err)
	}
	return nil
}
