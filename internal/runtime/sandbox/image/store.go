// Package image pulls container images and keeps them unpacked, by digest.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/charmbracelet/log"
	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/singleflight"

	"github.com/axsync/axsync/internal/runner/durable"
)

const (
	// formatDir versions the layout: a directory for each digest, with rootDir and configFile.
	formatDir  = "v1"
	rootDir    = "root"
	configFile = "config.json"
	partialDir = "partial"

	pullTimeout   = time.Hour
	configTimeout = 10 * time.Second
	// unknownUser stands for the User of an image that was stored without it.
	unknownUser = "?"
)

// Image is an unpacked image. Tasks share its files, so nothing may change them.
type Image struct {
	Root string   `json:"-"`
	Env  []string `json:"env"`
	// Command is ENTRYPOINT followed by CMD.
	Command    []string `json:"command"`
	WorkingDir string   `json:"workingDir"`
	User       string   `json:"user"`
}

// Store is a cache of images. It is safe for concurrent use within one process.
type Store struct {
	dir    string
	logger *log.Logger
	adopt  func(root string) error
	limit  budget
	// transport is the store's own, so that it can have a proxy.
	transport *http.Transport

	pulls    singleflight.Group
	lifetime context.Context
	cancel   context.CancelFunc
	// pulling is held for reading by each pull, so that Close can wait for them.
	pulling sync.RWMutex

	holding sync.Mutex
	// holds counts by an image's directory.
	holds map[string]int
}

// Open discards what an interrupted pull left in dir. Each newly unpacked image is passed to
// adopt before anyone can use it.
func Open(dir string, logger *log.Logger, adopt func(root string) error) (*Store, error) {
	dir = filepath.Join(dir, formatDir)
	partial := filepath.Join(dir, partialDir)
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o700)); err != nil {
		return nil, fmt.Errorf("opening the image cache: %w", err)
	}
	s := &Store{dir: dir, logger: logger, adopt: adopt, holds: map[string]int{}, limit: budget{bytes: maxBytes, entries: maxEntries}}
	s.transport = remote.DefaultTransport.(*http.Transport).Clone()
	s.lifetime, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// UseProxy replaces the environment's choice of a proxy. Call it before the first Get.
func (s *Store) UseProxy(choose func(*http.Request) (*url.URL, error)) { s.transport.Proxy = choose }

// Close abandons the pulls under way and waits for them to end.
func (s *Store) Close() {
	s.cancel()
	s.pulling.Lock()
	defer s.pulling.Unlock()
	s.transport.CloseIdleConnections()
}

// Get returns the image that a reference with a digest names. Callers share one pull, which
// goes on when their contexts end.
func (s *Store) Get(ctx context.Context, reference string) (Image, error) {
	digest, err := name.NewDigest(reference)
	if err != nil {
		return Image{}, fmt.Errorf("the image %q is not a reference with a digest: %w", reference, err)
	}
	hash, err := v1.NewHash(digest.DigestStr())
	if err != nil {
		return Image{}, fmt.Errorf("the image %q: %w", reference, err)
	}
	dir := filepath.Join(s.dir, hash.Algorithm+"-"+hash.Hex)
	cached, err := load(dir)
	switch {
	case err == nil && cached.User == unknownUser:
		return s.learnUser(ctx, digest, dir, cached)
	case !errors.Is(err, fs.ErrNotExist):
		return cached, err
	}
	select {
	case <-ctx.Done():
		return Image{}, fmt.Errorf("still pulling %s: %w", reference, ctx.Err())
	case result := <-s.pulls.DoChan(dir, func() (any, error) { return nil, s.pull(digest, dir) }):
		if result.Err != nil {
			return Image{}, fmt.Errorf("pulling %s: %w", reference, result.Err)
		}
		return load(dir)
	}
}

func load(dir string) (Image, error) {
	image := Image{Root: filepath.Join(dir, rootDir), User: unknownUser}
	text, err := os.ReadFile(filepath.Join(dir, configFile))
	if err == nil {
		err = json.Unmarshal(text, &image)
	}
	return image, err
}

func (s *Store) find(ctx context.Context, digest name.Digest) (v1.Image, error) {
	return remote.Image(digest, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithTransport(s.transport), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
}

// learnUser completes an image that was stored without its USER. A registry that is gone must
// not stop a task, which then runs as root, as it has so far.
func (s *Store) learnUser(ctx context.Context, digest name.Digest, dir string, cached Image) (Image, error) {
	ctx, cancel := context.WithTimeout(ctx, configTimeout)
	defer cancel()
	source, err := s.find(ctx, digest)
	if err == nil {
		err = saveConfig(source, filepath.Join(dir, configFile))
	}
	if err == nil {
		return load(dir)
	}
	s.logger.Warn("could not ask for the image's USER, so it runs as root", "image", digest.Context().Name(), "err", err)
	cached.User = ""
	return cached, nil
}

// pull makes dir appear whole or not at all.
func (s *Store) pull(digest name.Digest, dir string) error {
	s.pulling.RLock()
	defer s.pulling.RUnlock()
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.lifetime, pullTimeout)
	defer cancel()
	source, err := s.find(ctx, digest)
	if err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Join(s.dir, partialDir), "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := saveConfig(source, filepath.Join(partial, configFile)); err != nil {
		return err
	}
	logger := s.logger.With("image", digest.Context().Name())
	if err := s.saveLayers(source, filepath.Join(partial, rootDir), logger); err != nil {
		return err
	}
	if err := durable.FlushFileSystem(partial); err != nil {
		return err
	}
	logger.Info("pulled")
	return os.Rename(partial, dir)
}

func saveConfig(source v1.Image, path string) error {
	file, err := source.ConfigFile()
	if err != nil {
		return err
	}
	config := file.Config
	text, err := json.Marshal(Image{
		Env: config.Env, Command: slices.Concat(config.Entrypoint, config.Cmd), WorkingDir: config.WorkingDir, User: config.User,
	})
	if err != nil {
		return err
	}
	return durable.WriteSynced(path, text)
}

func (s *Store) saveLayers(source v1.Image, dir string, logger *log.Logger) error {
	layers, err := source.Layers()
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	tree := unpacker{root: root, limit: s.limit}
	for i, layer := range layers {
		size, err := layer.Size()
		if err != nil {
			return err
		}
		logger.Info("pulling", "layer", fmt.Sprintf("%d/%d", i+1, len(layers)), "size", humanize.IBytes(uint64(size)))
		if err := tree.apply(layer); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return s.adopt(dir)
}
