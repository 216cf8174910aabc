package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/room"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// namespaces keeps, for each actor, actors/<uid>/volumes/<name> until the actor is deleted,
// and "info" and "scratch" beside it for one run.
type namespaces struct {
	host    *sandbox.Host
	gateway *gateway.Gateway
	actors  string
	logger  *log.Logger
	warn    sync.Once
	disk    sharedSync
	info    sharedInfo
	// machine differs with each boot of this machine.
	machine string
	// live maps each *confined that runs to its actor's uid.
	live      sync.Map
	stopGuard func()
	// likeCluster leaves out what Substrate does not give a task.
	likeCluster bool
}

// Namespaces runs actors as confined processes, with their files under dir, which no task sees.
func Namespaces(dir string, way *gateway.Gateway, logger *log.Logger) (Driver, error) {
	host, err := sandbox.Open(dir, func() []byte { return append(way.AuthorityPEM(), way.RootsPEM()...) }, logger)
	if err != nil {
		return nil, err
	}
	host.UseProxy(way.Proxy)
	n := &namespaces{host: host, gateway: way, logger: logger, actors: filepath.Join(dir, "actors")}
	n.info.dir, n.info.written = filepath.Join(dir, "info"), map[string]bool{}
	if err := os.RemoveAll(n.info.dir); err != nil {
		return nil, errors.Join(err, host.Close())
	}
	n.disk.do = func() error { return durable.FlushFileSystem(n.actors) }
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, a crash is only worded less exactly
	n.machine = strings.TrimSpace(string(bootID))
	guard, err := room.NewGuard(dir, n.tasks, logger)
	if err != nil {
		return nil, errors.Join(err, host.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	var guarding sync.WaitGroup
	guarding.Go(func() { guard.Run(ctx) })
	n.stopGuard = func() {
		cancel()
		guarding.Wait()
	}
	return n, nil
}

func (n *namespaces) Start(ctx context.Context, actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) (Instance, error) {
	spec, err := n.prepare(actor, template)
	if err != nil {
		return nil, err
	}
	link, err := n.gateway.Link(actor.Uid, actor.Atespace, actor.Name, runOf(actor.Uid, template.Containers[0]))
	if err != nil {
		return nil, err
	}
	spec.Egress = link
	started, err := n.host.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	box := &confined{Sandbox: started, name: actor.Atespace + "/" + actor.Name, link: link}
	n.track(actor.Uid, box)
	if reason := box.Unenforced(); reason != "" {
		n.warn.Do(func() { n.logger.Warn(reason) })
	}
	if isRunner(spec) {
		// The runner says when it listens, and until then a probe would only take its CPU.
		select {
		case <-box.Spoke():
		case <-ctx.Done():
		case <-time.After(runnerPatience):
		}
	}
	if err := awaitProbe(ctx, box, template.Containers[0].WakeupProbe); err != nil {
		return nil, errors.Join(err, box.Stop(context.WithoutCancel(ctx)))
	}
	return box, nil
}

// isRunner reports whether the command is the runner that this binary is.
func isRunner(spec sandbox.Spec) bool {
	own := sandbox.Mount{Path: launch.RunnerDir, Image: sandbox.RunnerImage, ReadOnly: true}
	return slices.Equal(spec.Command, []string{launch.RunnerPath}) && slices.Contains(spec.Mounts, own)
}

func (n *namespaces) prepare(actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) (sandbox.Spec, error) {
	container, dir := template.Containers[0], filepath.Join(n.actors, actor.Uid)
	spec := sandbox.Spec{
		Dir:         filepath.Join(dir, "scratch"),
		Hostname:    actor.Name,
		Image:       container.Image,
		Command:     slices.Concat(container.Command, container.Args),
		CPUMillis:   template.Resources.Limits.CpuMillicores,
		MemoryBytes: template.Resources.Limits.MemoryBytes,
	}
	if len(container.Command) == 0 && len(container.Args) > 0 {
		return spec, errors.New("the embedded runtime needs a command beside args")
	}
	for _, variable := range container.Env {
		spec.Env = append(spec.Env, variable.Name+"="+variable.Value)
	}
	if n.likeCluster {
		added := container.SecurityContext.GetCapabilities().GetAdd()
		spec.RefusesOwners = !slices.Contains(added, "CHOWN") || !slices.Contains(added, "SETUID") || !slices.Contains(added, "SETGID")
	} else {
		spec.Env = append(spec.Env, launch.MachineVariable+"="+n.machine, launch.StopVariable+"=SIGTERM")
		spec.Env = append(spec.Env, n.secretVariables(actor.Atespace, container.Env)...)
		if n.host.Trusts(spec.Image) {
			spec.Env = append(spec.Env, launch.TrustedVariable+"=1")
		}
	}
	err := errors.Join(filetree.Remove(spec.Dir), os.RemoveAll(filepath.Join(dir, "info")), os.MkdirAll(spec.Dir, 0o700))
	if err != nil {
		return spec, err
	}
	for _, wanted := range container.VolumeMounts {
		i := slices.IndexFunc(template.Volumes, func(v *ateapi.Volume) bool { return v.Name == wanted.Name })
		mount, err := n.prepareVolume(dir, actor, template.Volumes[i])
		if err != nil {
			return spec, fmt.Errorf("volume %s: %w", wanted.Name, err)
		}
		mount.Path = wanted.MountPath
		spec.Mounts = append(spec.Mounts, mount)
	}
	if isRunner(spec) {
		spec.DefaultEnv = []string{launch.OneProcessor}
	}
	return spec, nil
}

func (n *namespaces) prepareVolume(dir string, actor *ateapi.ResourceMetadata, volume *ateapi.Volume) (sandbox.Mount, error) {
	switch {
	case volume.Image != nil:
		return sandbox.Mount{Image: volume.Image.Reference, ReadOnly: true}, nil
	case volume.SystemInfo != nil:
		dir, err := n.systemInfo(filepath.Join(dir, "info", volume.Name), actor, volume.SystemInfo)
		return sandbox.Mount{HostDir: dir, ReadOnly: true}, err
	default:
		dir = filepath.Join(dir, "volumes", volume.Name)
		if _, err := os.Lstat(dir); err == nil {
			return sandbox.Mount{HostDir: dir}, nil
		}
		// The mode is Substrate's. The directories above keep other users out.
		return sandbox.Mount{HostDir: dir}, errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o777))
	}
}

func (n *namespaces) SetPolicy(uid string, policy *ateapi.EgressPolicy) {
	n.gateway.SetPolicy(uid, policy.Egress())
}

func (n *namespaces) Suspend(uid string, instance Instance, flush bool) (_ ateapi.SnapshotFidelity, err error) {
	if instance != nil {
		err = instance.Stop(context.Background())
	}
	if err == nil && flush {
		err = n.flush(uid)
	}
	return ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_VOLUMES, err
}

// Revert keeps the files as they are, since they are changed in place.
func (n *namespaces) Revert(string) error { return nil }

func (n *namespaces) Copy(from, to string) error {
	if err := n.copyVolumes(from, to); err != nil {
		return err
	}
	return n.flush(to)
}

// flush waits until the volumes of a stopped actor are on disk, and the directories that lead to them.
func (n *namespaces) flush(uid string) error {
	dir := filepath.Join(n.actors, uid)
	done, err := durable.FlushAlone(filepath.Join(dir, "volumes"))
	if !done {
		return n.disk.join()()
	}
	return errors.Join(err, durable.SyncDir(dir), durable.SyncDir(n.actors))
}

func (n *namespaces) copyVolumes(from, to string) error {
	target := filepath.Join(n.actors, to)
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	volumes := filepath.Join(n.actors, from, "volumes")
	if _, err := os.Lstat(volumes); errors.Is(err, os.ErrNotExist) {
		return nil // its template has no durable volume
	}
	return sandbox.CopyInto(target, volumes)
}

func (n *namespaces) Remove(uid string) error {
	return errors.Join(filetree.Remove(filepath.Join(n.actors, uid)), n.gateway.Forget(uid))
}

func (n *namespaces) CollectImages(references []string) error {
	return n.host.CollectImages(references)
}

func (n *namespaces) Unenforced() string { return n.host.Unenforced() }

func (n *namespaces) Close() error {
	n.stopGuard()
	return n.host.Close()
}
