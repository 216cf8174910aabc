package room

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/charmbracelet/log"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/parallel"
)

const (
	// The disk is checked as often as fastestWrite, in bytes a second, could fill it, within these bounds.
	checkInterval, longestInterval = 50 * time.Millisecond, time.Second
	fastestWrite                   = 16 << 30
	// window is the least time over which the disk's loss and the tasks' writes are compared.
	window = time.Minute
	// clockSlack covers the coarse clock of file times.
	clockSlack = 50 * time.Millisecond
)

// Task is one that runs now.
type Task struct {
	Name string
	// Dir holds all that it can write.
	Dir string
	// Stop returns once it writes no more.
	Stop func()
}

// Guard watches the disk of a home.
type Guard struct {
	reserve
	tasks  func() []Task
	logger *log.Logger

	// floor is the free space at which the disk counts as full.
	floor int64
	whole bool
	// Losses count from older, which newer replaces once it is a window old.
	older, newer level
}

type level struct {
	time time.Time
	free int64
}

// NewGuard sets the reserve aside, if the disk has room for it.
func NewGuard(home string, tasks func() []Task, logger *log.Logger) (*Guard, error) {
	r, err := openReserve(home)
	if err != nil {
		return nil, err
	}
	g := &Guard{reserve: r, tasks: tasks, logger: logger}
	free, err := r.free()
	g.refill(free)
	g.countFromNow()
	return g, err
}

// Run returns when ctx ends.
func (g *Guard) Run(ctx context.Context) {
	for pause := checkInterval; parallel.Pause(ctx, pause) == nil; {
		free, err := g.free()
		pause = max(checkInterval, time.Duration(min(float64(free-g.floor)/fastestWrite, 1)*float64(longestInterval)))
		switch {
		case err != nil:
		case free <= g.floor:
			g.relieve(free)
			if g.floor == 0 {
				pause = time.Second // nothing is left to give
			}
		case !g.whole && g.refill(free):
			g.countFromNow()
		case time.Since(g.newer.time) > window:
			g.older, g.newer = g.newer, level{time.Now(), free}
		}
	}
}

func (g *Guard) refill(free int64) bool {
	g.whole = free > 3*g.size && g.fill() == nil
	return g.whole
}

func (g *Guard) countFromNow() {
	free, _ := g.free()
	g.older = level{time.Now(), free}
	g.newer, g.floor = g.older, min(g.size, free/2)
}

// relieve stops the writer first, or it would take the reserve too.
func (g *Guard) relieve(free int64) {
	if task, found := g.findFiller(g.older.free - free); found {
		g.logger.Warn("stopping a task that fills the disk", "task", task.Name)
		task.Stop()
	} else if g.whole {
		g.logger.Warn("the disk is nearly full, and no running task has filled it", "free", free)
	}
	if free, _ := g.free(); free < g.size/2 {
		g.release()
	}
	g.whole = false
	g.countFromNow()
}

// findFiller returns the task that wrote most while the disk lost so many bytes. A small
// task, or one with a small part in that loss, is not stopped for what others wrote.
func (g *Guard) findFiller(lost int64) (filler Task, found bool) {
	if lost <= 0 {
		return filler, false
	}
	most := lost / 8
	for _, task := range g.tasks() {
		total, recent := usage(task.Dir, g.older.time.Add(-clockSlack))
		if total >= g.size && recent > most {
			filler, most, found = task, recent, true
		}
	}
	return filler, found
}

// usage sums the files below dir, and those of them that changed after since. It goes by the
// inode's time, which no task can set back.
func usage(dir string, since time.Time) (total, recent int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var file unix.Stat_t
		if unix.Lstat(path, &file) == nil {
			size := max(file.Blocks*512, inodeBytes)
			total += size
			if time.Unix(file.Ctim.Unix()).After(since) {
				recent += size
			}
		}
		return nil
	})
	return total, recent
}
