package doctor

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/substrate"
)

const addressFix = "check --substrate, and that Substrate v1 runs there"

// API reports whether other calls are worth trying.
func (r *Report) API(ctx context.Context, client *substrate.Client) bool {
	differences, err := client.CompareAPI(ctx)
	switch {
	case errors.Is(err, substrate.ErrNoReflection):
		r.Warn("api", "the APIs were not compared: "+err.Error(), "let grpc.reflection.v1 through whatever stands before Substrate")
		return true
	case err != nil:
		r.Fail("api", err, addressFix)
	case len(differences) == 0:
		r.Pass("api", "the server has every method, field and enum value that axsync uses")
		return true
	}
	for _, difference := range differences {
		r.Fail("api", errors.New(difference), "apply nothing until Substrate and axsync are of releases that agree")
	}
	return false
}

// Roles reports whether every atespace can be written.
func (r *Report) Roles(ctx context.Context, client *substrate.Client, atespaces []string) bool {
	failures := r.Count(Failure)
	for _, atespace := range atespaces {
		r.atespace(ctx, client, atespace)
	}
	writable := r.Count(Failure) == failures
	switch _, err := client.DrainingWorkers(ctx); {
	case substrate.HasCode(err, codes.PermissionDenied):
		_, fix := substrate.Advice(err)
		r.Warn("roles", "without the global viewer role, tasks with an image's own runner are not moved off draining workers", fix)
	case err != nil:
		r.Fail("roles", err, addressFix)
	default:
		r.Pass("roles", "global viewer")
	}
	return writable
}

func (r *Report) atespace(ctx context.Context, client *substrate.Client, atespace string) {
	// The editor role includes the viewer's, so its fix comes first.
	err, exists := client.CheckEditor(ctx, atespace), false
	if err == nil {
		exists, err = client.HasAtespace(ctx, atespace)
	}
	switch {
	case err != nil:
		r.Fail("roles", err, addressFix)
	case exists:
		r.Pass("roles", "editor of atespace %s", atespace)
	default:
		// Only a global owner is an editor of what does not exist.
		r.Pass("roles", "atespace %s does not exist yet; the first apply makes it", atespace)
	}
}

// Router takes nil for a target that has none.
func (r *Report) Router(ctx context.Context, router *substrate.Router, atespace string) {
	if router == nil {
		r.Warn("router", "with no router, logs cannot be read, and tasks that finish are not noticed", "give --router and --router-cert")
		return
	}
	if err := router.Check(ctx, atespace); err != nil {
		r.Fail("router", fmt.Errorf("the router: %w", err), "check --router and --router-cert")
		return
	}
	r.Pass("router", "it admits this client")
}
