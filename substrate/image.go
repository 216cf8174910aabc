package substrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/axsync/axsync/internal/display"
)

// registryTimeout is short, since a commit's revocations wait for its plan.
const registryTimeout = 10 * time.Second

// Pin adds to an image reference the digest that its tag has now, using Docker's credentials.
// One that has a digest already stays as it is.
func Pin(ctx context.Context, image string) (string, error) {
	if strings.Contains(image, "@") {
		return image, nil
	}
	reference, err := name.ParseReference(image)
	if err != nil {
		return "", fmt.Errorf("image %s: %w", image, err)
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	found, err := remote.Head(reference, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return "", fmt.Errorf("image %s could not be resolved to a digest: %w", image, display.MaskError(err))
	}
	return image + "@" + found.Digest.String(), nil
}
