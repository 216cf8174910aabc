package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/untar"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

func (a *app) cpCommand() *cobra.Command {
	var maxSize string
	command := &cobra.Command{
		Use:   "cp TASK:PATH DEST",
		Short: "Copy a file or a directory out of a task",
		Long: "Copy a file or a directory out of a task's /workspace. The task may be running, suspended or\n" +
			"finished, and its command does not start. Links that lead out of the copy are left out.",
		Example: "  axsync cp report:results ./results --local\n  axsync cp report:/workspace/notes.md . --local",
		Args:    cobra.ExactArgs(2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			maxBytes, err := humanize.ParseBytes(maxSize)
			if err != nil || maxBytes > math.MaxInt64/2 {
				return fmt.Errorf("--max-size %s is no size; write it like 500MiB", maxSize)
			}
			return a.copyOut(ctx, target, args[0], args[1], int64(maxBytes))
		}),
	}
	command.Flags().StringVar(&maxSize, "max-size", "1GiB", "refuse a copy whose files take more than this `size`")
	return a.withTarget(command)
}

func (a *app) copyOut(ctx context.Context, target sync.Target, from, destination string, maxBytes int64) error {
	name, source, hasPath := strings.Cut(from, ":")
	if !hasPath {
		return errors.New("write the source as TASK:PATH; nothing can be copied into a task")
	}
	if destination == "" {
		return errors.New("DEST is empty; write . for the current directory")
	}
	if !path.IsAbs(source) {
		source = launch.DurableDir + "/" + source
	}
	source = path.Clean(source)
	relative, isDurable := strings.CutPrefix(source+"/", launch.DurableDir+"/")
	if !isDurable {
		return fmt.Errorf("only %s outlives a run, so only that can be copied from", launch.DurableDir)
	}
	if target.Router == nil {
		return errNoRouter
	}
	var names []string
	if name != "" || len(a.labels) == 0 {
		names = []string{name}
	}
	fleet, key, err := a.chooseOne(ctx, target, names)
	if err != nil {
		return err
	}
	if info, err := os.Stat(destination); err == nil && info.IsDir() || strings.HasSuffix(destination, "/") {
		destination = filepath.Join(destination, path.Base(source))
	}
	// The copy appears whole, or not at all.
	staging, err := os.MkdirTemp(filepath.Dir(destination), ".axsync-cp-")
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", destination, errors.Unwrap(err))
	}
	defer os.RemoveAll(staging)
	var result untar.Result
	err = fleet.Read(ctx, a.lock("cp", defaultLockTimeout), key, func(runner manifest.Key, access string) error {
		archive, err := target.Router.Files(ctx, runner, access, relative)
		if err == nil {
			defer archive.Close()
			result, err = untar.Into(staging, launch.ArchiveTop, archive, maxBytes)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := putInPlace(filepath.Join(staging, launch.ArchiveTop), destination); err != nil {
		return err
	}
	if len(result.Skipped) > 0 {
		a.say("Left out %s, such as %s: a link that leads out of the copy, or a special file.", display.Count(len(result.Skipped), "path"), result.Skipped[0])
	}
	return a.printLines(result, []string{fmt.Sprintf("Copied %s (%s) to %s.", display.Count(result.Files, "file"), humanize.IBytes(uint64(result.Bytes)), destination)})
}

// putInPlace lets a file replace a file. Nothing is merged into a directory, whose files an agent would then choose.
func putInPlace(copied, destination string) error {
	made, err := os.Lstat(copied)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("that path is neither a file nor a directory")
	}
	if err != nil {
		return err
	}
	if there, err := os.Lstat(destination); err == nil && (made.IsDir() || !there.Mode().IsRegular()) {
		return fmt.Errorf("%s exists, and only a file replaces a file; remove it, or name another place", destination)
	}
	return os.Rename(copied, destination)
}
