package doctor

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate"
)

const (
	imageTimeout   = 2 * time.Minute
	canaryTimeout  = 5 * time.Minute
	cleanUpTimeout = time.Minute
	buildFix       = "build and push it with `go run ./deploy/images`, and give --runner-image what that prints"
)

// RunnerImage looks into the image, and returns it pinned; after a finding, it returns "".
func (r *Report) RunnerImage(ctx context.Context, image string) string {
	if image == "" {
		r.Warn("runner-image", "with no runner image, nothing can be applied", buildFix)
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, imageTimeout)
	defer cancel()
	pinned, err := substrate.Pin(ctx, image)
	if err == nil {
		err = findRunner(ctx, pinned)
	}
	if err != nil {
		r.Fail("runner-image", err, buildFix)
		return ""
	}
	r.Pass("runner-image", "%s holds the runner", pinned)
	return pinned
}

func findRunner(ctx context.Context, pinned string) error {
	image, err := pull(ctx, pinned)
	if err != nil {
		return err
	}
	files := mutate.Extract(image)
	defer files.Close()
	wanted := "/" + path.Base(launch.RunnerPath)
	for archive := tar.NewReader(files); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s has no %s that every user may run", pinned, wanted)
		case err != nil:
			return err
		case path.Join("/", header.Name) == wanted && header.Typeflag == tar.TypeReg && header.Mode&0o001 != 0:
			return nil
		}
	}
}

// pull takes the first image of an index, since the workers' platform is not known.
func pull(ctx context.Context, pinned string) (v1.Image, error) {
	reference, err := name.ParseReference(pinned)
	if err != nil {
		return nil, err
	}
	found, err := remote.Get(reference, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return nil, err
	}
	if !found.MediaType.IsIndex() {
		return found.Image()
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil || len(listed.Manifests) == 0 {
		return nil, errors.Join(fmt.Errorf("%s lists no image", pinned), err)
	}
	return index.Image(listed.Manifests[0].Digest)
}

// Canary is a task with no command and no egress, which belongs to no fleet.
type Canary struct {
	Substrate *substrate.Client
	// Router may be nil.
	Router                       *substrate.Router
	Atespace, Image, RunnerImage string
}

// Canary starts the task, suspends it and deletes it, also when ctx ends early.
func (r *Report) Canary(ctx context.Context, canary Canary) {
	key := substrate.UnusedKey(canary.Atespace)
	spec := launch.Spec{Atespace: key.Atespace, Name: key.Name, Limits: launch.DefaultLimits}
	hash, _ := spec.Measure()
	template := &substrate.Template{
		Owner: key.Name, LaunchHash: hash, Image: canary.Image, RunnerImage: canary.RunnerImage,
		Assignment: launch.Assignment{FormatVersion: launch.FormatVersion, Run: hash, Spec: spec},
	}
	wanted := substrate.Actor{Key: key, Template: template.Ref()}
	if err := canary.fly(ctx, wanted, template); err != nil {
		r.Fail("canary", err, "check that a worker has room for 1 CPU and 512Mi, and can pull and run the runner image")
	} else {
		r.Pass("canary", "a task started and was suspended in atespace %s", key.Atespace)
	}
	if err := canary.remove(context.WithoutCancel(ctx), wanted); err != nil {
		r.Warn("canary", "it may be left behind: "+err.Error(),
			fmt.Sprintf("kubectl ate delete actor %s -a %s; kubectl ate delete actor-template %s -a %[2]s", key.Name, key.Atespace, wanted.Template.Name))
	}
}

func (c Canary) writer() *substrate.Writer { return c.Substrate.Writer(func() error { return nil }) }

func (c Canary) fly(ctx context.Context, wanted substrate.Actor, template *substrate.Template) error {
	ctx, cancel := context.WithTimeout(ctx, canaryTimeout)
	defer cancel()
	writer := c.writer()
	if err := writer.EnsureAtespace(ctx, c.Atespace); err != nil {
		return err
	}
	if err := writer.EnsureTemplate(ctx, wanted.Template, template); err != nil {
		return err
	}
	actor, err := writer.Create(ctx, wanted)
	if err != nil {
		return err
	}
	if _, err := writer.Resume(ctx, actor); err != nil {
		return err
	}
	if c.Router != nil {
		if _, err := backoff.Retry(ctx, func() (launch.Status, error) { return c.Router.Status(ctx, actor.Key) }, backoff.WithMaxTries(4)); err != nil {
			return err
		}
	}
	_, err = writer.Suspend(ctx, actor)
	return err
}

// remove reads the actor, since the reply to its creation may have been lost.
func (c Canary) remove(ctx context.Context, wanted substrate.Actor) error {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	actor, err := c.Substrate.Actor(ctx, wanted.Key)
	if actor != nil {
		err = c.writer().Delete(ctx, actor)
	}
	if err != nil {
		return err
	}
	return c.writer().DeleteTemplate(ctx, wanted.Template)
}
