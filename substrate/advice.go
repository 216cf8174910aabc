package substrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// advised is a failure that only an operator can end.
type advised struct {
	cause error
	fix   string
}

func (a *advised) Error() string { return a.cause.Error() + ". To fix: " + a.fix }
func (a *advised) Unwrap() error { return a.cause }

func advise(cause error, fix string) error {
	if fix == "" {
		return cause
	}
	return &advised{cause, fix}
}

// Advice takes an error apart into its cause and, if one is known, the fix.
func Advice(err error) (cause, fix string) {
	if known, isKnown := errors.AsType[*advised](err); isKnown {
		return known.cause.Error(), known.fix
	}
	return err.Error(), ""
}

func mentions(message string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(message, part) {
			return true
		}
	}
	return false
}

// ownRunnerFix is for the failure of a boot, and empty unless the image lacks the runner that it should bring.
func ownRunnerFix(message string) string {
	if !strings.Contains(message, launch.OwnRunnerPath) || !mentions(message, "no such file", "not found") {
		return ""
	}
	return "remove `runner: image`, since the image has no " + launch.OwnRunnerPath + ". AX v0.4's " +
		"/usr/local/bin/ax-runner waits for AX's own controller, so axsync cannot drive it"
}

func explainCrash(message string) string {
	if fix := ownRunnerFix(message); fix != "" {
		return advise(errors.New(message), fix).Error()
	}
	return message
}

// trustFix reads a message because gRPC flattens the errors of a connection.
func trustFix(message string) string {
	if mentions(message, "unknown authority") {
		return "give --ca-file the ClusterTrustBundles of the signer " + TrustSigner + ", or use --context"
	}
	return ""
}

func (c Config) connectionFix(ctx context.Context, message string) string {
	switch {
	case mentions(message, "i/o timeout", "deadline exceeded", "connection timed out"):
		return "a pod reaches the API only from a labelled namespace: kubectl label namespace " + c.namespace(ctx) + " ate.dev/api-access=true"
	case mentions(message, "certificate is valid for", "certificate is not valid for"):
		return "give --server-name a name that the certificate has"
	case mentions(message, "remote error: tls"):
		return "the server refused the client's certificate: check --client-cert"
	case mentions(message, "produced zero addresses", "no such host"):
		return "check the address; from outside the cluster, use --context"
	}
	return trustFix(message)
}

func (c Config) refusalFix(ctx context.Context, method string, request any, code codes.Code) string {
	switch code {
	case codes.Unauthenticated:
		if c.Token == nil && c.TLS.Certificate != nil {
			return "give --client-cert a current pod certificate of the signer podidentity.podcert.ate.dev/identity"
		}
		return "give --token-file a current token for the API's audience: kubectl create token axsync --namespace axsync --audience " + TokenAudience
	case codes.PermissionDenied:
		return c.grant(ctx, path.Base(method), request)
	}
	return ""
}

func (c Config) grant(ctx context.Context, method string, request any) string {
	if create, isCreate := request.(*ateapi.CreateAtespaceRequest); isCreate {
		return "have a global owner run: kubectl ate create atespace " + create.GetAtespace().GetMetadata().GetName()
	}
	role, scope, first := "editor", "--global", ""
	if strings.HasPrefix(method, "Get") || strings.HasPrefix(method, "List") {
		role = "viewer"
	}
	if atespace := atespaceOf(request); atespace != "" {
		// Substrate also denies what does not exist.
		scope, first = "-a "+atespace, "a new atespace first needs `kubectl ate create atespace "+atespace+"`; "
	}
	return fmt.Sprintf(`echo '{metadata: {name: default}, bindings: [{role: %s, members: ["user:%s"]}]}' | kubectl ate create access-policy %s -f -`+
		" (%sif there is a policy already, add the binding with `kubectl ate update access-policy`)", role, c.principal(ctx), scope, first)
}

// atespaceOf is empty for a request that spans all atespaces.
func atespaceOf(request any) string {
	switch r := request.(type) {
	case interface{ GetAtespace() string }:
		return r.GetAtespace()
	case interface{ GetAtespace() *ateapi.ObjectRef }:
		return r.GetAtespace().GetName()
	case interface{ GetActor() *ateapi.ObjectRef }:
		return r.GetActor().GetAtespace()
	case interface{ GetActorTemplate() *ateapi.ObjectRef }:
		return r.GetActorTemplate().GetAtespace()
	case interface{ GetTag() *ateapi.ObjectRef }:
		return r.GetTag().GetAtespace()
	case interface{ GetActor() *ateapi.Actor }:
		return r.GetActor().GetMetadata().GetAtespace()
	case *ateapi.CreateActorTemplateRequest:
		return r.GetActorTemplate().GetMetadata().GetAtespace()
	case *ateapi.CreateTagRequest:
		return r.GetTag().GetMetadata().GetAtespace()
	}
	return ""
}

func (c RouterConfig) connectionFix(ctx context.Context, message string) string {
	if !mentions(message, "remote error: tls") {
		return trustFix(message)
	}
	return "give --router-cert a pod certificate, and add " + cmp.Or(spiffeID(ctx, c.TLS), "its SPIFFE ID") + " to --ingress-allowed-spiffe-ids of atenet-router"
}
