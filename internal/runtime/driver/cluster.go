package driver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

const snapshotSuffix = ".snapshot"

var errMainProcessEnded = errors.New("the actor's main process has ended")

// cluster treats actors as Substrate does. A suspend freezes the sandbox and copies its
// volumes; a resume on the same template thaws it, and any other begins with a new root.
type cluster struct {
	Driver
	// processes is Driver, unless that is simulated.
	processes *namespaces
	policies  *policyCache

	mu     sync.Mutex
	frozen map[string]*hosted // by uid
}

// LikeCluster takes from a driver all that makes it kinder than a cluster. It is for tests.
func LikeCluster(d Driver, policyLag time.Duration) Driver {
	c := &cluster{Driver: d, policies: newPolicyCache(d.SetPolicy, policyLag), frozen: map[string]*hosted{}}
	if c.processes, _ = d.(*namespaces); c.processes != nil {
		c.processes.stopGuard()
		c.processes.likeCluster = true
	}
	return c
}

func (c *cluster) SetPolicy(uid string, policy *ateapi.EgressPolicy) { c.policies.write(uid, policy) }

func (c *cluster) Ended(*ateapi.ResourceMetadata, *ateapi.ActorTemplate) *launch.Status { return nil }

func (c *cluster) Start(ctx context.Context, actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) (Instance, error) {
	if c.processes == nil {
		return c.Driver.Start(ctx, actor, template)
	}
	down := c.policies.use(actor)
	box, err := c.thawOrBoot(ctx, actor, template)
	if err != nil {
		down()
		return nil, err
	}
	return newHosted(box, template.Metadata.Uid, down), nil
}

func (c *cluster) thawOrBoot(ctx context.Context, actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) (*confined, error) {
	if last := c.takeFrozen(actor.Uid); last != nil {
		if last.templateUID == template.Metadata.Uid {
			return last.box, last.box.Thaw()
		}
		last.kill()
	}
	instance, err := c.Driver.Start(ctx, actor, template)
	if err != nil {
		return nil, err
	}
	return instance.(*confined), nil
}

func (c *cluster) takeFrozen(uid string) *hosted {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.frozen, uid)
	return c.frozen[uid]
}

func (c *cluster) dropFrozen(uid string) {
	if last := c.takeFrozen(uid); last != nil {
		last.kill()
	}
}

func (c *cluster) Suspend(uid string, instance Instance, _ bool) (ateapi.SnapshotFidelity, error) {
	const memory = ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_MEMORY
	run, hasProcesses := instance.(*hosted)
	if hasProcesses {
		err := run.box.Freeze()
		run.leave(nil)
		if err != nil {
			return memory, errMainProcessEnded
		}
		c.policies.cutConnections(uid)
		c.mu.Lock()
		c.frozen[uid] = run
		c.mu.Unlock()
	}
	return memory, c.replace(uid+snapshotSuffix, uid)
}

// Revert loses all since the last snapshot. Unlike Substrate, it does not bring that snapshot's memory back.
func (c *cluster) Revert(uid string) error {
	c.dropFrozen(uid)
	return c.replace(uid, uid+snapshotSuffix)
}

func (c *cluster) Copy(from, to string) error {
	return errors.Join(c.Driver.Copy(from, to), c.replace(to+snapshotSuffix, to))
}

// replace gives one uid the volumes of another, or none if that has none.
func (c *cluster) replace(to, from string) error {
	if c.processes == nil {
		return nil
	}
	if err := os.RemoveAll(filepath.Join(c.processes.actors, to, "volumes")); err != nil {
		return err
	}
	return c.processes.copyVolumes(from, to)
}

func (c *cluster) Remove(uid string) error {
	c.dropFrozen(uid)
	return errors.Join(c.Driver.Remove(uid), c.Driver.Remove(uid+snapshotSuffix))
}
