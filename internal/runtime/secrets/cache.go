package secrets

import (
	"io/fs"
	"os"
	"sync"
	"time"
)

// settleTime is longer than any file system's tick, within which a changed file could look the same.
const settleTime = 2 * time.Second

// Cache saves reading a secret for each request. It still looks at the file each time, so a
// rotation holds at once.
type Cache struct {
	Store  Store
	values sync.Map // of *cached, by Ref
}

type cached struct {
	path, value string
	file        fs.FileInfo
}

// Get is as for the Store.
func (c *Cache) Get(ref Ref) (string, error) {
	if known, isKnown := c.values.Load(ref); isKnown {
		entry := known.(*cached)
		if now, err := os.Stat(entry.path); err == nil && os.SameFile(now, entry.file) && now.ModTime().Equal(entry.file.ModTime()) {
			return entry.value, nil
		}
		c.values.Delete(ref)
	}
	path := c.Store.path(ref)
	// The file is looked at first, so that a change before the read shows next time.
	file, statErr := os.Stat(path)
	value, err := c.Store.Get(ref)
	if err == nil && statErr == nil && time.Since(file.ModTime()) > settleTime {
		c.values.Store(ref, &cached{path, value, file})
	}
	return value, err
}
