package ledger

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/extras"
)

const (
	maxRunTrajectoryBytes  = 256 << 20
	maxTaskTrajectoryBytes = 1 << 30
	maxTrajectoryBytes     = 4 << 30
	partBytes              = 2 << 20
)

// fullMark is the last line of a trajectory that has reached its bound.
const fullMark = `{"formatVersion":1,"truncated":true}` + "\n"

// trajectories are the files ATESPACE/TASK/RUN-ID.jsonl, each with a line for a model call.
type trajectories struct {
	dir                     string
	maxRun, maxTask, maxAll int64

	mu sync.Mutex
	// untrimmed counts the bytes that may be written before the bounds are checked again.
	untrimmed int64
}

type trajectoryFile struct {
	path    string
	size    int64
	changed time.Time
}

// Keep adds a line to the run's trajectory. A failure costs the line, and stops no task.
func (r *Run) Keep(line []byte) {
	l := r.account.ledger
	id := sha256.Sum256([]byte(r.id))
	if err := l.trajectories.add(filepath.Join(r.account.task, fmt.Sprintf("%d-%x.jsonl", r.number, id[:8])), line); err != nil {
		l.logger.Warn("could not keep a model call", "task", r.account.task, "err", err)
	}
}

func (t *trajectories) add(name string, line []byte) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	path := filepath.Join(t.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(t.appendTo(file, line), file.Close()); err != nil {
		return err
	}
	t.untrimmed -= int64(len(line))
	if t.untrimmed > 0 {
		return nil
	}
	t.untrimmed = t.maxRun / 16
	return t.trim(path)
}

func (t *trajectories) appendTo(file *os.File, line []byte) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	tail := make([]byte, min(size, int64(len(fullMark))))
	if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil || string(tail) == fullMark {
		return err
	}
	if size+int64(len(line)) > t.maxRun {
		line = []byte(fullMark)
	}
	if size > 0 && tail[len(tail)-1] != '\n' { // the runtime was killed while it wrote
		line = append([]byte{'\n'}, line...)
	}
	if _, err := file.Write(line); err != nil {
		return errors.Join(err, file.Truncate(size))
	}
	return nil
}

// filesIn lists the oldest first.
func filesIn(dir string) (files []trajectoryFile, err error) {
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files = append(files, trajectoryFile{path, info.Size(), info.ModTime()})
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	slices.SortStableFunc(files, func(a, b trajectoryFile) int { return cmp.Or(a.changed.Compare(b.changed), a.run()-b.run()) })
	return files, err
}

func (f trajectoryFile) run() int {
	number, _, _ := strings.Cut(filepath.Base(f.path), "-")
	run, _ := strconv.Atoi(number)
	return run
}

// trim removes whole runs, the oldest first: those of a task past its bound, and then any.
func (t *trajectories) trim(current string) error {
	files, err := filesIn(t.dir)
	byTask, all := map[string]int64{}, int64(0)
	for _, file := range files {
		byTask[filepath.Dir(file.path)] += file.size
		all += file.size
	}
	removeWhile := func(isOver func(task string) bool) {
		files = slices.DeleteFunc(files, func(file trajectoryFile) bool {
			task := filepath.Dir(file.path)
			if file.path == current || !isOver(task) {
				return false
			}
			err = errors.Join(err, os.Remove(file.path))
			byTask[task], all = byTask[task]-file.size, all-file.size
			return true
		})
	}
	removeWhile(func(task string) bool { return byTask[task] > t.maxTask })
	removeWhile(func(string) bool { return all > t.maxAll })
	return err
}

// Trajectory answers GetTrajectory.
func (l *Ledger) Trajectory(query *extras.GetTrajectoryRequest) (*extras.TrajectoryPart, error) {
	atespace, name, _ := strings.Cut(query.Task, "/")
	if !egress.IsLabel(atespace) || !egress.IsLabel(name) || query.Offset < 0 {
		return nil, status.Error(codes.InvalidArgument, "the task must be ATESPACE/NAME, and the offset 0 or more")
	}
	l.trajectories.mu.Lock()
	defer l.trajectories.mu.Unlock()
	files, err := filesIn(filepath.Join(l.trajectories.dir, query.Task))
	if err != nil {
		return nil, err
	}
	for _, found := range slices.Backward(files) {
		if query.Run == 0 || int(query.Run) == found.run() {
			content, err := found.readPart(query.Offset)
			return &extras.TrajectoryPart{Run: int32(found.run()), Content: content}, err
		}
	}
	return nil, status.Error(codes.NotFound, "no such trajectory is kept")
}

func (f trajectoryFile) readPart(offset int64) ([]byte, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, partBytes))
}
