package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/log"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runtime/sandbox/image"
	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Host starts sandboxes. It is safe for concurrent use.
type Host struct {
	// starting bounds the starts at one time. More would be no faster, and would starve revocations of CPU.
	starting *semaphore.Weighted
	logger   *log.Logger
	runner   runner
	images   *image.Store
	hidden   []string
	// stores are the mounts of a copy of the host's trust stores, which the first call makes.
	stores func() ([]inside.Mount, error)
	live   sync.WaitGroup

	looking sync.Mutex
	system  system

	mutex      sync.Mutex
	supervisor *supervisorProcess // nil once closed
}

// Open prepares to run sandboxes, or fails as Check does. It keeps its files in "runner", "trust"
// and "images" below dir, which only one Host may use at a time. No task sees dir, the user's
// home, or the directories in hidden, even if they lie below a system directory.
// HostImage trusts the authorities in trustBundle beside the host's own.
func Open(dir string, trustBundle func() []byte, logger *log.Logger, hidden ...string) (*Host, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	h := &Host{starting: semaphore.NewWeighted(int64(2 * runtime.GOMAXPROCS(0))), logger: logger, hidden: []string{dir}}
	for _, path := range append([]string{os.Getenv("HOME")}, hidden...) {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			h.hidden = append(h.hidden, absolute)
		}
	}
	if h.runner, err = installRunner(filepath.Join(dir, "runner")); err != nil {
		return nil, fmt.Errorf("installing the task runner: %w", err)
	}
	h.stores = sync.OnceValues(func() ([]inside.Mount, error) {
		mounts, err := copyStores(filepath.Join(dir, "trust"), trustBundle())
		if err != nil {
			logger.Warn("not every trust store of this machine could take the gateway's authority", "err", err)
		}
		return mounts, err
	})
	if h.images, err = image.Open(filepath.Join(dir, "images"), logger, giveToTasks); err != nil {
		return nil, err
	}
	if h.supervisor, err = startSupervisor(h.runner.dir); err != nil {
		h.images.Close()
		return nil, err
	}
	h.supervisor.claimCgroups()
	return h, nil
}

// UseProxy chooses the proxy of image pulls. Call it before the first Start.
func (h *Host) UseProxy(choose func(*http.Request) (*url.URL, error)) { h.images.UseProxy(choose) }

// Unenforced says which limits the kernel does not enforce, and why. It is empty when all hold.
func (h *Host) Unenforced() string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.supervisor == nil {
		return ""
	}
	return h.supervisor.cgroups.shortfall
}

// Trusts reports whether every trust store of an image has the authorities that Open was given.
func (h *Host) Trusts(image string) bool {
	if image != HostImage {
		return false
	}
	_, err := h.stores()
	return err == nil
}

// CollectImages removes the images that are not among the references, and that no sandbox runs.
func (h *Host) CollectImages(references []string) error { return h.images.Collect(references) }

// Close kills the sandboxes that still run, and returns when nothing of them is left.
func (h *Host) Close() error {
	h.mutex.Lock()
	supervisor := h.supervisor
	h.supervisor = nil
	h.mutex.Unlock()
	if supervisor != nil {
		supervisor.stop()
	}
	h.images.Close()
	h.live.Wait()
	return nil
}

// enlist counts a new sandbox in and returns its supervisor, replacing one that was killed.
func (h *Host) enlist() (*supervisorProcess, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.supervisor == nil {
		return nil, errors.New("the runtime is shutting down")
	}
	select {
	case <-h.supervisor.exited:
		h.supervisor.stop()
		replacement, err := startSupervisor(h.runner.dir)
		if err != nil {
			return nil, err
		}
		replacement.claimCgroups()
		h.supervisor = replacement
	default:
	}
	h.live.Add(1)
	return h.supervisor, nil
}

// draw resolves a Spec, pulling the images that it names.
func (h *Host) draw(ctx context.Context, spec Spec) (inside.Blueprint, error) {
	if spec.Dir == "" {
		return inside.Blueprint{}, errors.New("the sandbox has no scratch directory")
	}
	dir, err := filepath.Abs(spec.Dir)
	if err != nil {
		return inside.Blueprint{}, err
	}
	base, who, err := h.base(ctx, spec.Image)
	if err != nil {
		return inside.Blueprint{}, err
	}
	filter, err := filters[who.UID == 0 && !spec.RefusesOwners]()
	if err != nil {
		return inside.Blueprint{}, fmt.Errorf("making the seccomp filter: %w", err)
	}
	system := h.currentSystem()
	plan := inside.Blueprint{
		Hostname: spec.Hostname, Scratch: filepath.Join(dir, "rootfs"), ImageRoot: base.Root,
		Hidden: append(slices.Clone(h.hidden), dir), Command: spec.Command, Account: who, Files: system.common,
		Env:        lastOfEach(slices.Concat([]string{"PATH=" + defaultPath, "HOME=" + who.Home, "USER=" + who.Name}, spec.DefaultEnv, base.Env, spec.Env)),
		WorkingDir: filepath.Join("/", base.WorkingDir), Egress: spec.Egress != nil, Filter: filter,
	}
	if spec.Image == HostImage {
		stores, _ := h.stores() // the first call has logged it
		system = system.with(stores)
		plan.System, plan.Files, plan.Links = system.mounts, system.files, system.links
	}
	if len(plan.Command) == 0 {
		plan.Command = base.Command
	}
	if len(plan.Command) == 0 {
		return inside.Blueprint{}, errors.New("no command is given, and the image has none")
	}
	for _, mount := range spec.Mounts {
		resolved, err := h.resolve(ctx, mount)
		if err != nil {
			return inside.Blueprint{}, fmt.Errorf("the volume at %s: %w", mount.Path, err)
		}
		plan.Mounts = append(plan.Mounts, inside.Mount{Path: resolved.Path, HostDir: resolved.HostDir, ReadOnly: resolved.ReadOnly})
		if mount.Image == RunnerImage && plan.Command[0] == filepath.Join(mount.Path, runnerName) {
			plan.Command, plan.IsRunner = h.runner.command(mount.Path, plan.Command), true
		}
	}
	return plan, nil
}

func (h *Host) base(ctx context.Context, reference string) (image.Image, inside.Account, error) {
	if reference == HostImage {
		return image.Image{}, ordinaryAccount, nil
	}
	base, err := h.images.Get(ctx, reference)
	if err != nil {
		return base, inside.Account{}, err
	}
	who, err := accountIn(base.Root, base.User)
	return base, who, err
}

// resolve turns any Mount into one of an absolute HostDir.
func (h *Host) resolve(ctx context.Context, mount Mount) (_ Mount, err error) {
	switch {
	case !filepath.IsAbs(mount.Path) || filepath.Clean(mount.Path) == "/":
		return mount, errors.New("the path must be absolute and not the root")
	case (mount.HostDir == "") == (mount.Image == ""):
		return mount, errors.New("it needs either a directory or an image")
	case mount.Image == RunnerImage:
		return Mount{Path: mount.Path, HostDir: h.runner.dir, ReadOnly: true}, nil
	case mount.Image != "":
		volume, err := h.images.Get(ctx, mount.Image)
		return Mount{Path: mount.Path, HostDir: volume.Root, ReadOnly: true}, err
	}
	if mount.HostDir, err = filepath.Abs(mount.HostDir); err != nil {
		return mount, err
	}
	return mount, giveToTasks(mount.HostDir)
}

// lastOfEach keeps the last entry for each variable.
func lastOfEach(env []string) []string {
	var kept []string
	positions := map[string]int{}
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if position, seen := positions[name]; seen {
			kept[position] = entry
			continue
		}
		positions[name] = len(kept)
		kept = append(kept, entry)
	}
	return kept
}

// giveToTasks makes a tree the property of the user that tasks run as.
func giveToTasks(dir string) error {
	if !startedByRoot() {
		return nil
	}
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	return filetree.Walk(dir, func(e *filetree.Entry) error {
		if e.Stat.Uid == nobody && e.Stat.Gid == nobody {
			return nil
		}
		return unix.Fchownat(e.Dir, e.Name, nobody, nobody, unix.AT_SYMLINK_NOFOLLOW)
	}, nil)
}
