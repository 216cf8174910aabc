package driver

import (
	"sync"
	"time"

	"github.com/axsync/axsync/substrate/ateapi"
)

// policyCache is the worst case of a cluster's gateway, which remembers a policy by the
// actor's name, and which no write, suspend or delete makes forget.
type policyCache struct {
	enforce func(uid string, policy *ateapi.EgressPolicy)
	lag     time.Duration

	mu      sync.Mutex
	written map[string]*ateapi.EgressPolicy // by uid
	byUID   map[string]*cachedPolicy
	byName  map[string]*cachedPolicy
}

type cachedPolicy struct {
	uid    string
	policy *ateapi.EgressPolicy
	isUp   bool
	// lastUse is when the actor last went down.
	lastUse time.Time
	// refresh is set while a write waits to be seen.
	refresh *time.Timer
}

func newPolicyCache(enforce func(string, *ateapi.EgressPolicy), lag time.Duration) *policyCache {
	return &policyCache{
		enforce: enforce, lag: lag,
		written: map[string]*ateapi.EgressPolicy{}, byUID: map[string]*cachedPolicy{}, byName: map[string]*cachedPolicy{},
	}
}

func (p *policyCache) write(uid string, policy *ateapi.EgressPolicy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written[uid] = policy
	if entry := p.byUID[uid]; entry != nil {
		p.expire(entry)
	}
}

// expire has an entry read again, as late as a cluster may. The caller holds p.mu.
func (p *policyCache) expire(entry *cachedPolicy) {
	read := func() {
		entry.policy, entry.refresh = p.written[entry.uid], nil
		p.enforce(entry.uid, entry.policy)
	}
	left := p.lag
	if !entry.isUp {
		left -= time.Since(entry.lastUse)
	}
	switch {
	case entry.refresh != nil:
	case left <= 0:
		read()
	default:
		entry.refresh = time.AfterFunc(left, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			read()
		})
	}
}

// use counts an actor as up until down is called. A new actor gets what is cached for its name.
func (p *policyCache) use(actor *ateapi.ResourceMetadata) (down func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := actor.Atespace + "/" + actor.Name
	if p.byName[name] == nil {
		p.byName[name] = &cachedPolicy{}
	}
	entry := p.byName[name]
	if entry.uid != actor.Uid {
		entry.uid, p.byUID[actor.Uid] = actor.Uid, entry
		p.enforce(actor.Uid, entry.policy)
		p.expire(entry)
	}
	entry.isUp = true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		entry.isUp, entry.lastUse = false, time.Now()
	}
}

// cutConnections closes what a frozen actor had open.
func (p *policyCache) cutConnections(uid string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enforce(uid, nil)
	p.enforce(uid, p.byUID[uid].policy)
}
