package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
)

// serveFetches lists refs as Git does, and lets send deliver the answer to a fetch.
func serveFetches(t *testing.T, send func(ctx context.Context, write func([]byte), answer []byte)) GitOptions {
	backend := oneFileRepo(t).Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			backend.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		backend.ServeHTTP(answer, r)
		send(r.Context(), func(part []byte) {
			_, _ = w.Write(part)
			w.(http.Flusher).Flush()
		}, answer.Body.Bytes())
	}))
	t.Cleanup(server.Close)
	return GitOptions{URL: server.URL}
}

func TestAStalledTransferIsCut(t *testing.T) {
	for name, serve := range map[string]func(*testing.T) GitOptions{
		"before the answer": func(t *testing.T) GitOptions {
			return serveFetches(t, func(ctx context.Context, _ func([]byte), _ []byte) { <-ctx.Done() })
		},
		"within the pack": func(t *testing.T) GitOptions {
			return serveFetches(t, func(ctx context.Context, write func([]byte), answer []byte) {
				write(answer[:len(answer)/2])
				<-ctx.Done()
			})
		},
		"over SSH": func(t *testing.T) GitOptions {
			options := serveSSH(t, oneFileRepo(t)).options(t, 0)
			options.URL += "/hangs"
			return options
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			git := follow(t, serve(t))
			git.mirror.patience.silence = 500 * time.Millisecond
			failsWith(t, pollError(t, git), "the server sent nothing for 500ms")

			git.mirror.patience = patience{time.Hour, time.Hour}
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(300*time.Millisecond, cancel).Stop()
			_, _, err := git.Poll(ctx)
			testbed.Equal(t, errors.Is(err, context.Canceled), true)
		})
	}
	t.Run("with only signs of life", func(t *testing.T) {
		t.Parallel()
		git := follow(t, serveFetches(t, func(ctx context.Context, write func([]byte), _ []byte) {
			for write([]byte("0008NAK\n")); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				write([]byte("0005\x01"))
			}
		}))
		git.mirror.patience.preparing = 500 * time.Millisecond
		failsWith(t, pollError(t, git), "the server sent no data for 500ms")
	})
}

func TestASlowTransferGoesOn(t *testing.T) {
	t.Parallel()
	const limit = 2 * time.Second
	git := follow(t, serveFetches(t, func(_ context.Context, write func([]byte), answer []byte) {
		for i := range answer {
			write(answer[i : i+1])
			time.Sleep(limit * 3 / 2 / time.Duration(len(answer)))
		}
	}))
	git.mirror.patience.silence = limit
	testbed.Equal(t, read(t, next(t, git).FS, "a.yaml"), "one")
}

func TestHistoryIsReadableWhileTheCacheIsRenewed(t *testing.T) {
	repo := oneFileRepo(t)
	first := repo.Git("rev-parse", "HEAD")
	second := repo.Commit("Second\n\nKey: value")
	git := follow(t, GitOptions{URL: serveHTTP(t, repo).URL})
	earlier := next(t, git)

	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	readers.Go(func() {
		for repository := git.Repository(); ctx.Err() == nil; time.Sleep(time.Millisecond) {
			_, atErr := repository.At(first)
			descends, walkErr := repository.IsStrictAncestor(first, second)
			hasTrailer, trailerErr := repository.HasTrailer(first, second, "Key", "value")
			_, signatureErr := repository.VerifySignature(second, nil)
			_, readErr := fs.ReadFile(earlier.FS, "a.yaml")
			err := errors.Join(atErr, walkErr, trailerErr, readErr)
			if err != nil || !descends || !hasTrailer || !errors.Is(signatureErr, ErrUnsigned) {
				t.Errorf("descends %t, has the trailer %t, signature: %v, error: %v", descends, hasTrailer, signatureErr, err)
				return
			}
		}
	})
	for round := range 4 {
		if round == 3 {
			repo.Git("reset", "--hard", first)
		}
		repo.Write("b.yaml", fmt.Sprint(round))
		repo.Commit("More")
		git.repository.store.damaged.Store(round%2 == 1)
		testbed.Equal(t, next(t, git).Whole, round%2 == 1)
	}
	testbed.Equal(t, git.IsDamaged(), false)
}

func TestWhatCannotBeReadIsRefusedInPlainWords(t *testing.T) {
	t.Run("SHA-256", func(t *testing.T) {
		repo := testbed.NewRepo(t)
		repo.Remove(".git")
		repo.Git("init", "--object-format=sha256")
		repo.Commit("First")
		_, err := OpenGit(GitOptions{URL: repo.Dir})
		failsWith(t, err, "reads only SHA-1")
		failsWith(t, pollError(t, follow(t, GitOptions{URL: serveHTTP(t, repo).URL})), "reads only SHA-1")
		failsWith(t, pollError(t, follow(t, serveSSH(t, repo).options(t, 0))), "reads only SHA-1")
	})
	for extension, want := range map[string]string{"refStorage = reftable": "git refs migrate", "future = true": "extension future"} {
		t.Run(extension, func(t *testing.T) {
			repo := oneFileRepo(t)
			repo.Write(".git/config", "[core]\nrepositoryformatversion = 1\n[extensions]\n"+extension+"\n")
			_, err := OpenGit(GitOptions{URL: repo.Dir})
			failsWith(t, err, want)
		})
	}
	t.Run("a partial clone", func(t *testing.T) {
		repo, clone := oneFileRepo(t), filepath.Join(t.TempDir(), "clone")
		repo.Git("config", "uploadpack.allowFilter", "true")
		repo.Git("clone", "--bare", "--filter=blob:none", "file://"+repo.Dir, clone)
		_, err := fs.ReadFile(next(t, follow(t, GitOptions{URL: clone})).FS, "a.yaml")
		failsWith(t, err, "is a partial clone")
	})
	t.Run("a dumb server, and a login page", func(t *testing.T) {
		repo := oneFileRepo(t)
		repo.Git("update-server-info")
		for _, handler := range []http.Handler{
			http.FileServerFS(os.DirFS(repo.Dir + "/.git")),
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in</html>") }),
		} {
			server := httptest.NewServer(handler)
			defer server.Close()
			failsWith(t, pollError(t, follow(t, GitOptions{URL: server.URL})), "smart protocol")
		}
	})
}
