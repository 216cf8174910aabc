package runner

import (
	"archive/tar"
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/launch"
)

const (
	outputName = "output"
	// outputsDir has the outputs of earlier runs, under their numbers.
	outputsDir = "outputs"
)

var outputMissing = shortfall{"OutputsPassed", "OutputMissing", "a dependency's output is a link to nothing"}

func (t *task) number() int { return t.Occasion.Known().Number }

func (t *task) outputPath() string {
	return cmp.Or(t.Spec.Env[outputVariable], t.store.Path(outputName))
}

func (t *task) hasOutput() bool {
	info, err := os.Lstat(t.outputPath())
	return err == nil && info.Mode().IsRegular()
}

// shelveOutput moves the last run's output out of this one's way, and drops those that are too old.
func (t *task) shelveOutput(lastNumber int) error {
	shelf := t.store.Path(outputsDir)
	if err := durable.MakeOwnDir(shelf); err == nil {
		_ = os.Rename(t.store.Path(outputName), filepath.Join(shelf, strconv.Itoa(lastNumber))) // There may be none.
	}
	entries, _ := os.ReadDir(shelf)
	for _, entry := range entries {
		number, _ := strconv.Atoi(entry.Name())
		info, err := entry.Info()
		isKnown := number > max(0, t.number()-launch.KeptRuns) && number < t.number()
		if err != nil || !isKnown || !info.Mode().IsRegular() || info.Size() > launch.MaxOutputBytes {
			_ = filetree.Remove(filepath.Join(shelf, entry.Name())) // It only takes space.
		}
	}
	return filetree.Remove(t.store.Path(outputName))
}

// keptWhenFresh lists what of the store stays. A schedule keeps the results of earlier runs, and a person's command nothing.
func (t *task) keptWhenFresh() []string {
	if !t.Occasion.IsScheduled() {
		return []string{runRecordName}
	}
	return append([]string{runRecordName, outputsDir}, durable.LogNames...)
}

// describeRun adds the run's variables. An input outranks the Task's env, which can so give its default.
func (t *task) describeRun(env map[string]string) {
	occasion := t.Occasion.Known()
	env["AX_RUN"], env["AX_RUN_CAUSE"], env["AX_RUN_RETRY"] = strconv.Itoa(occasion.Number), string(occasion.Cause), strconv.Itoa(occasion.Retry)
	if occasion.IsScheduled() {
		env["AX_RUN_SLOT"] = occasion.Slot.Format(time.RFC3339)
	}
	for name, value := range t.Inputs {
		env[launch.InputPrefix+name] = value
	}
}

// writeOutputs makes a file for each dependency's output. One that is missing becomes a link to
// nothing, so that a command which reads them all fails, and does not sum up a part.
func (t *task) writeOutputs(dir string) error {
	if err := errors.Join(filetree.Remove(dir), os.Mkdir(dir, 0o755)); err != nil {
		return err
	}
	for _, output := range t.Outputs {
		file := filepath.Join(dir, output.Task)
		write := func() error { return os.WriteFile(file, output.Content, 0o644) }
		if output.Missing != "" {
			t.note(outputMissing, output.Task+" ("+output.Missing+")")
			write = func() error { return os.Symlink(output.Missing, file) }
		}
		if err := write(); err != nil {
			return err
		}
	}
	return nil
}

// forReaders serves only those who know the template's secret.
func forReaders(serve http.HandlerFunc) http.HandlerFunc {
	secret := []byte(os.Getenv(launch.AccessVariable))
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case len(secret) == 0 && r.URL.Path == launch.FilesPath:
			http.Error(w, "its template is from an earlier release, and has no secret to guard its files; its next run gets one", http.StatusForbidden)
		case len(secret) > 0 && subtle.ConstantTimeCompare(secret, []byte(r.Header.Get(launch.AccessHeader))) != 1:
			http.Error(w, "this needs the secret in the template with which the task was started", http.StatusForbidden)
		default:
			w.Header().Set("Content-Type", "application/octet-stream")
			serve(w, r)
		}
	}
}

func (t *task) serveOutput(w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.Atoi(r.FormValue("run"))
	number = cmp.Or(number, t.number())
	name, problem := t.outputPath(), "has written nothing to AX_OUTPUT_FILE"
	if number != t.number() {
		name, problem = filepath.Join(t.store.Path(outputsDir), strconv.Itoa(number)), "has no output that is kept"
	}
	file, size, err := durable.OpenRegular(name)
	if err != nil {
		http.Error(w, fmt.Sprintf("run %d %s", number, problem), http.StatusGone)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.CopyN(w, file, size) // The reader sees an answer that is too short.
}

// serveFiles archives a path of the durable volume, under its last element.
func (t *task) serveFiles(w http.ResponseWriter, r *http.Request) {
	select {
	case <-t.filesSettled.Done():
	case <-r.Context().Done():
		return
	}
	top := path.Clean(r.FormValue("path"))
	root, err := os.OpenRoot(t.path(launch.DurableDir))
	if err == nil {
		defer root.Close()
		_, err = root.Stat(top)
	}
	if err != nil {
		http.Error(w, firstCause(err).Error(), http.StatusGone)
		return
	}
	archive := tar.NewWriter(w)
	err = fs.WalkDir(root.FS(), top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case name == launch.StoreName && top == "." && entry.IsDir():
			return fs.SkipDir
		case err == nil:
			inArchive := path.Join(launch.ArchiveTop, name)
			if top != "." {
				inArchive = launch.ArchiveTop + strings.TrimPrefix(name, top)
			}
			err = addFile(archive, root, name, inArchive, entry)
		}
		// A task that runs may delete what was just listed.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		t.say("copying files out failed: " + t.explain(err))
		panic(http.ErrAbortHandler)
	}
	_ = archive.Close()
}

func addFile(archive *tar.Writer, root *os.Root, name, inArchive string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	header := &tar.Header{Name: inArchive, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Typeflag: tar.TypeFifo}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = root.Readlink(name); err != nil {
			return err
		}
	case info.Mode().IsRegular():
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.CopyN(archive, file, header.Size)
		return err
	}
	return archive.WriteHeader(header)
}
