package sandbox

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
)

const (
	runnerName = "ax-task-runner"
	loaderName = "ld.so"
)

// runner is the directory behind RunnerImage. It holds a copy of this binary, which outlives
// an upgrade or `go run`, and for a dynamically linked one its loader and libraries, which
// an image may lack.
type runner struct {
	dir     string
	dynamic bool
}

func installRunner(dir string) (runner, error) {
	files, err := linkedFiles()
	if err != nil {
		return runner{}, fmt.Errorf("finding this program's libraries: %w", err)
	}
	installed := runner{dir: dir, dynamic: len(files) > 0}
	files[runnerName] = "/proc/self/exe"
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return runner{}, err
	}
	for name, source := range files {
		if err := copyProgram(source, filepath.Join(dir, name)); err != nil {
			return runner{}, err
		}
	}
	return installed, nil
}

// command starts the runner, mounted at mountPath, through its own loader.
func (r runner) command(mountPath string, command []string) []string {
	if !r.dynamic {
		return command
	}
	return append([]string{path.Join(mountPath, loaderName), "--library-path", mountPath}, command...)
}

// linkedFiles gives the paths of this process's loader and libraries, by the names to give them.
func linkedFiles() (map[string]string, error) {
	files := map[string]string{}
	loader, err := ownLoader()
	if err != nil || loader == "" {
		return files, err
	}
	files[loaderName] = loader
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(mappings)) {
		if start := strings.IndexByte(line, '/'); start >= 0 {
			file := strings.TrimSuffix(line[start:], "\n")
			if name := libraryName(file); name != "" {
				files[name] = file
			}
		}
	}
	return files, nil
}

func ownLoader() (string, error) {
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return "", err
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

// libraryName is empty for a file that is no shared library.
func libraryName(file string) string {
	// Opening a mapped database and closing it would release this process's locks on it.
	if !strings.Contains(filepath.Base(file), ".so") {
		return ""
	}
	library, err := elf.Open(file)
	if err != nil {
		return ""
	}
	defer library.Close()
	if names, _ := library.DynString(elf.DT_SONAME); len(names) > 0 {
		return names[0]
	}
	return ""
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	// Whole writes of this size get huge pages where the file system has them, and a start then takes fewer faults.
	const hugePage = 2 << 20
	_, err = io.CopyBuffer(struct{ io.Writer }{target}, struct{ io.Reader }{source}, make([]byte, hugePage))
	return errors.Join(err, target.Chmod(0o555), target.Close())
}
