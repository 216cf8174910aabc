// Package testbed starts the real servers that tests run against, and has the checks that they share.
package testbed

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// Skip skips a test that this machine cannot run, or fails it when AXSYNC_TEST_NO_SKIP is set.
// The reason is added to the file that AXSYNC_TEST_SKIPS names, from which `make test` sums them up.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("AXSYNC_TEST_NO_SKIP") != "" {
		t.Fatalf("AXSYNC_TEST_NO_SKIP is set, but %s", reason)
	}
	if path := os.Getenv("AXSYNC_TEST_SKIPS"); path != "" {
		reasons, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		Check(t, err)
		_, err = fmt.Fprintln(reasons, strings.Join(strings.Fields(reason), " "))
		Check(t, errors.Join(err, reasons.Close()))
	}
	t.Skip(reason)
}

// Patience only keeps a broken test from hanging. It is long, since a loaded machine may take
// a minute to start a browser or to install a package.
const Patience = 3 * time.Minute

// Eventually waits until check returns nil. It asks less often as time passes, so that it
// leaves the processors to what it waits for.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > Patience {
			t.Fatalf("gave up waiting: %v", err)
		}
		time.Sleep(min(10*time.Millisecond+time.Since(began)/50, 200*time.Millisecond))
	}
}

// WriteProgram writes a script that may be run at once. A child that another test forked
// meanwhile would hold it open for writing, and the kernel would refuse to run it.
func WriteProgram(t testing.TB, path, script string) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Check(t, os.WriteFile(path, []byte(script), 0o700))
}

// ShortDir is a temporary directory whose path leaves room for the name of a Unix socket.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "ax") //nolint:usetesting // t.TempDir's paths are too long
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test at a difference.
func Equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}
