package manifest

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"sync"
	"sync/atomic"
)

// errNoSign means that a large file is passed over, since parsing takes a hundred times its size.
var errNoSign = errors.New("nothing in it looks like a manifest")

// readAll reads and parses files on every core. Known files are not parsed again.
func readAll(fsys fs.FS, files []*file, known map[string]*file, s *scope) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(files)) {
		workers.Go(func() {
			opener := opener{FS: fsys}
			defer opener.leave()
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				if f := files[i]; f.source != "" {
					opener.prepareFor(files[i:])
					f.read(fsys, &opener, known[f.path], s)
				}
			}
		})
	}
	workers.Wait()
}

func (f *file) read(fsys fs.FS, opener *opener, previous *file, s *scope) {
	content, err := readIfPromising(opener, f.source)
	switch {
	case errors.Is(err, errNoSign):
		f.illegible = errNoSign.Error()
		return
	case errors.Is(err, errTooLarge):
		f.add(errorAt(Position{File: f.path}, "cannot be read: "+err.Error(), "split it into several files"))
		return
	case err != nil:
		f.add(unreadable(f.path, err))
		return
	}
	form := disguiseOf(content)
	switch rewritten := checkRewriter(fsys, f, content); {
	case form != nil && form.fix == "":
		f.illegible = form.cause
		return
	case form != nil:
		f.add(form.problem(f.path, false))
		return
	case rewritten != nil:
		f.add(*rewritten)
		return
	}
	f.hash, f.scope = sha256.Sum256(content), s
	if previous != nil && previous.hash == f.hash && previous.scope == s {
		f.parsed = previous.parsed
	} else {
		f.parsed = parseFile(f.path, content, s)
	}
}

// readIfPromising reads a file, unless it is large and has no sign of a manifest.
func readIfPromising(fsys fs.FS, name string) ([]byte, error) {
	opened, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	start, err := readUpTo(opened, alwaysParsedBytes)
	switch {
	case err != nil || len(start) <= alwaysParsedBytes:
		return start, err
	case hasSign(start) || disguiseOf(start) != nil:
		return readWhole(io.MultiReader(bytes.NewReader(start), opened))
	}
	if err := findSign(start, opened); err != nil {
		return nil, err
	}
	return readLimited(fsys, name)
}

// findSign reads on from a chunk that has no sign, in constant memory.
func findSign(chunk []byte, rest io.Reader) error {
	const overlap = 4 * signBytes
	for scanned := len(chunk); scanned <= maxScannedBytes; {
		copy(chunk, chunk[len(chunk)-overlap:])
		count, err := io.ReadFull(rest, chunk[overlap:])
		switch scanned += count; {
		case hasSign(chunk[:overlap+count]):
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errNoSign
		case err != nil:
			return err
		}
	}
	return errTooLargeToScan
}

func readLimited(fsys fs.FS, name string) ([]byte, error) {
	opened, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return readWhole(opened)
}

func readWhole(reader io.Reader) ([]byte, error) {
	content, err := readUpTo(reader, maxFileBytes)
	if len(content) > maxFileBytes {
		return nil, errTooLarge
	}
	return content, err
}

// readUpTo reads one byte past the limit, if there is one.
func readUpTo(reader io.Reader, limit int64) ([]byte, error) {
	return io.ReadAll(io.LimitReader(reader, limit+1))
}
