package ledger

const (
	maxTaskLogBytes = 8 << 20
	maxLogBytes     = 256 << 20
	// chunkOverhead is about what a chunk takes beside its entries.
	chunkOverhead = 128
)

// sizes keeps the log's entries within their bounds.
type sizes struct {
	maxTask, maxAll int64
	byTask          map[string]int64
	all             int64
}

func (s *sizes) load(db querier) error {
	byTask, all := map[string]int64{}, int64(0)
	var task string
	var size int64
	err := eachRow(db, `SELECT task, sum(size) FROM chunks GROUP BY task`, nil, []any{&task, &size}, func() bool {
		byTask[task], all = size, all+size
		return true
	})
	if err == nil {
		s.byTask, s.all = byTask, all
	}
	return err
}

// add writes a chunk. When the log is full, the task that has the most of it gives way.
func (s *sizes) add(tx *transaction, batch int64, part unsavedPart) {
	task, size := part.account.task, int64(len(part.entries)+chunkOverhead)
	tx.do(`INSERT INTO chunks VALUES (?, ?, ?, ?, ?)`, batch, task, part.last, size, part.entries)
	s.byTask[task] += size
	s.all += size
	if s.byTask[task] > s.maxTask {
		s.trim(tx, task)
	}
	for s.all > s.maxAll && tx.err == nil {
		s.trim(tx, s.largest())
	}
}

func (s *sizes) largest() (largest string) {
	for task, size := range s.byTask {
		if size > s.byTask[largest] {
			largest = task
		}
	}
	return largest
}

// trim drops the oldest eighth of a task's entries, or as much more as its bound asks for.
func (s *sizes) trim(tx *transaction, task string) {
	if tx.err != nil {
		return
	}
	left := s.byTask[task]
	goal := min(left, s.maxTask) * 7 / 8
	var batch, size int64
	tx.err = eachRow(tx, `SELECT batch, size FROM chunks WHERE task = ? ORDER BY batch`, []any{task}, []any{&batch, &size}, func() bool {
		left -= size
		return left > goal
	})
	tx.do(`DELETE FROM chunks WHERE task = ? AND batch <= ?`, task, batch)
	if left > goal { // it had fewer chunks than were counted
		left = 0
	}
	s.all -= s.byTask[task] - left
	s.byTask[task] = left
}
