package local

import (
	"errors"
	"fmt"
	"os"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/runtime/control"
	"github.com/axsync/axsync/internal/runtime/room"
	"github.com/axsync/axsync/internal/runtime/store"
)

var errNoRecords = errors.New("is missing or empty, though tasks have files")

func (h Home) recordsFile() string { return h.path("runtime.db") }

// CheckRecords says why a runtime could not take up the home's tasks. It starts nothing.
func (h Home) CheckRecords() error {
	err := h.checkRecordsExist()
	if served, _ := h.isServed(); err == nil && !served {
		err = store.Check(h.recordsFile())
	}
	return h.withWayBack(err)
}

// checkRecordsExist keeps an apply from making each task again, with none of its files.
func (h Home) checkRecordsExist() error {
	actors, _ := os.ReadDir(h.path("actors"))
	if len(actors) > 0 && !store.Exists(h.recordsFile()) {
		return fmt.Errorf("%s %w", h.recordsFile(), errNoRecords)
	}
	return nil
}

func (h Home) loadRecords(logger *log.Logger) (*store.Store, *control.Server, error) {
	if err := errors.Join(h.checkRecordsExist(), room.MakeForStart(string(h))); err != nil {
		return nil, nil, h.withWayBack(err)
	}
	db, err := store.Open(h.recordsFile())
	if err != nil {
		return nil, nil, h.withWayBack(err)
	}
	server, err := control.Load(db, logger)
	if err != nil {
		return nil, nil, errors.Join(h.withWayBack(err), db.Close())
	}
	return db, server, nil
}

func (h Home) withWayBack(err error) error {
	if !errors.Is(err, store.ErrDamaged) && !errors.Is(err, errNoRecords) {
		return err
	}
	return fmt.Errorf("%w; the tasks' files are untouched, in %s. Put back a copy of runtime.db; or, to make every task anew, "+
		"move runtime.db and actors out of %s and run `axsync apply`", err, h.path("actors/*/volumes/workspace"), h)
}
