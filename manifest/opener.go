package manifest

import (
	"io"
	"io/fs"
	"path"
)

// minRun is the number of files in one directory from which it pays to open that.
const minRun = 8

// opener opens a run of files from their directory. From the root, a file system that
// confines links walks each path a part at a time.
type opener struct {
	fs.FS
	dir string
	// inDir is nil unless dir is open.
	inDir fs.FS
}

// prepareFor is given the files that are yet to be read.
func (o *opener) prepareFor(files []*file) {
	dir, _ := path.Split(files[0].source)
	if dir == o.dir {
		return
	}
	o.leave()
	o.dir = dir
	if dir == "" || len(files) < minRun || path.Dir(files[minRun-1].source) != path.Clean(dir) {
		return
	}
	if inDir, err := fs.Sub(o.FS, path.Clean(dir)); err == nil {
		o.inDir = inDir
	}
}

// Open leaves it to the root to say why a file cannot be opened.
func (o *opener) Open(name string) (fs.File, error) {
	if dir, base := path.Split(name); dir == o.dir && o.inDir != nil {
		if opened, err := o.inDir.Open(base); err == nil {
			return opened, nil
		}
	}
	return o.FS.Open(name)
}

func (o *opener) leave() {
	if closer, isCloser := o.inDir.(io.Closer); isCloser {
		_ = closer.Close() // It was only read.
	}
	o.inDir = nil
}
