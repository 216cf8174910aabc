package local

import (
	"os"

	"github.com/axsync/axsync/internal/filetree"
)

// DiskUse is the room that a home takes, in bytes.
type DiskUse struct {
	Total int64 `json:"total"`
	// Tasks includes the tags, from which forks start.
	Tasks  int64 `json:"tasks"`
	Images int64 `json:"images"`
}

// DiskUse looks at every file, so its time grows with their number.
func (h Home) DiskUse() (use DiskUse) {
	entries, _ := os.ReadDir(string(h)) // a home that does not exist takes no room
	for _, entry := range entries {
		bytes := filetree.DiskUse(h.path(entry.Name()))
		use.Total += bytes
		switch entry.Name() {
		case "actors":
			use.Tasks = bytes
		case "images":
			use.Images = bytes
		}
	}
	return use
}
