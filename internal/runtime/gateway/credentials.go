package gateway

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/identity"
	"github.com/axsync/axsync/internal/runtime/secrets"
)

const provider = "ate-secret://k8s.io/"

type credentials struct {
	header     http.Header
	namespaces []string
	// keys are the secret parts of the headers, as they are sent and as a server would decode them.
	keys []string
}

// credentialsFor replaces only the headers that the request carries.
func (l *Link) credentialsFor(r *http.Request, rule egress.Rule) (credentials, *refusal) {
	added := credentials{header: http.Header{}}
	for _, header := range rule.Headers {
		if len(r.Header.Values(header.Name)) == 0 {
			continue
		}
		if strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK") {
			return added, unsupported("TRACE would send the credential back")
		}
		if header.JWT != nil {
			token, refused := l.identityToken(*header.JWT)
			if refused != nil {
				return added, refused
			}
			added.header.Set(header.Name, header.Prefix+token)
			added.keys = append(added.keys, token)
			continue
		}
		ref, refused := secretOf(header)
		if refused != nil {
			return added, refused
		}
		value, refused := l.readSecret(ref)
		if refused != nil {
			return added, refused
		}
		if strings.EqualFold(header.Prefix, "Basic ") {
			user, password := basicLogin(value)
			value = base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
			// Some services take the key as the user, with no password.
			added.keys = append(added.keys, cmp.Or(password, user))
		}
		added.header.Set(header.Name, header.Prefix+value)
		added.keys = append(added.keys, value)
		added.namespaces = append(added.namespaces, ref.Namespace)
	}
	return added, nil
}

// tokenUser is whom a bare token is sent for. GitHub asks for this name, and GitLab and Gitea take any.
const tokenUser = "x-access-token"

// basicLogin lets a secret for Basic authentication be a token or USER:TOKEN, beside the base64
// form that goes on the wire.
func basicLogin(secret string) (user, password string) {
	decoded, err := base64.StdEncoding.DecodeString(secret)
	if err == nil && utf8.Valid(decoded) && bytes.ContainsRune(decoded, ':') {
		secret = string(decoded)
	}
	user, password, hasUser := strings.Cut(secret, ":")
	if !hasUser {
		return tokenUser, secret
	}
	return user, password
}

func (l *Link) identityToken(wanted egress.JWT) (string, *refusal) {
	l.actor.mu.Lock()
	who := identity.Actor{Atespace: l.actor.atespace, Name: l.actor.name, UID: l.actor.uid}
	l.actor.mu.Unlock()
	token, err := l.gateway.Issuer().Sign(who, wanted)
	if err != nil {
		return "", &refusal{reason: SecretUnusable, detail: "the runtime's signing key", fix: "`axsync local keys` says why"}
	}
	return token, nil
}

func secretOf(header egress.Header) (secrets.Ref, *refusal) {
	if !strings.HasPrefix(header.CredentialURI, provider) {
		return secrets.Ref{}, &refusal{reason: NoProvider, detail: "the embedded runtime serves only " + provider}
	}
	path, isDefault := strings.CutPrefix(header.CredentialURI, egress.KubernetesSecrets)
	if parts := strings.Split(path, "/"); isDefault && len(parts) == 3 {
		if ref := (secrets.Ref{Namespace: parts[0], Name: parts[1], Key: parts[2]}); ref.Check() == nil {
			return ref, nil
		}
	}
	return secrets.Ref{}, &refusal{reason: SecretMissing, detail: "the URI is not " + egress.KubernetesSecrets + "NAMESPACE/NAME/KEY"}
}

func (l *Link) lacksGrant(namespace string) bool {
	return !l.gateway.routes.Load().granted(l.atespace, namespace)
}

func (l *Link) readSecret(ref secrets.Ref) (string, *refusal) {
	if l.lacksGrant(ref.Namespace) {
		return "", &refusal{reason: SecretNotGranted, detail: ref.String(), fix: fmt.Sprintf("give the runtime --grant-secrets %s=%s", l.atespace, ref.Namespace)}
	}
	value, err := l.gateway.secrets.Get(ref)
	if err == nil {
		return value, nil
	}
	reason := SecretUnusable
	if errors.Is(err, secrets.ErrMissing) {
		reason = SecretMissing
	}
	return "", &refusal{reason: reason, detail: ref.String(), fix: fmt.Sprintf("axsync local secret set -a %s %s %s", ref.Namespace, ref.Name, ref.Key)}
}
