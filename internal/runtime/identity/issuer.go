package identity

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"github.com/axsync/axsync/egress"
)

const (
	discoveryPath = "/.well-known/openid-configuration"
	keysPath      = "/openid/v1/jwks"
	// clockSkew is how far a server's clock may be behind.
	clockSkew = 5 * time.Minute
)

var method = jwt.SigningMethodES256

// Issuer signs tokens under a URL, below which servers look for its keys.
type Issuer struct {
	URL string
	Key KeyFile
}

// Actor is whom a token stands for. A name can be used again, and a UID never is.
type Actor struct {
	Atespace string `json:"atespace"`
	Name     string `json:"actorName"`
	UID      string `json:"actorUID"`
}

type claims struct {
	jwt.RegisteredClaims
	Actor Actor `json:"actor.ate.dev"`
}

// Sign returns a new token.
func (i Issuer) Sign(actor Actor, wanted egress.JWT) (string, error) {
	key, err := i.Key.load()
	if err != nil {
		return "", err
	}
	now := time.Now()
	token := jwt.NewWithClaims(method, claims{Actor: actor, RegisteredClaims: jwt.RegisteredClaims{
		Issuer: i.URL, Subject: "actor/" + actor.Atespace + "/" + actor.Name, Audience: wanted.Audiences, ID: rand.Text(),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now.Add(-clockSkew)),
		ExpiresAt: jwt.NewNumericDate(now.Add(time.Duration(wanted.Seconds) * time.Second)),
	}})
	token.Header["kid"] = publicPart(key).ID
	return token.SignedString(key)
}

// Discovery is the document of OpenID Connect Discovery.
type Discovery struct {
	Issuer        string   `json:"issuer"`
	KeysURL       string   `json:"jwks_uri"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
}

// Discovery says where the issuer's keys are.
func (i Issuer) Discovery() Discovery {
	return Discovery{
		Issuer: i.URL, KeysURL: strings.TrimSuffix(i.URL, "/") + keysPath,
		ResponseTypes: []string{"id_token"}, SubjectTypes: []string{"public"}, Algorithms: []string{method.Alg()},
	}
}

// ServeHTTP serves the two public documents, with or without the path of the issuer's URL
// before them, since a reverse proxy may strip that.
func (i Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	if own, err := url.Parse(i.URL); err == nil && path != discoveryPath && path != keysPath {
		path = strings.TrimPrefix(path, strings.TrimSuffix(own.Path, "/"))
	}
	var document any
	switch path {
	case discoveryPath:
		document = i.Discovery()
	case keysPath:
		keys, err := i.Key.Public()
		if err != nil {
			http.Error(w, "the signing key is unusable; `axsync local keys` says why", http.StatusInternalServerError)
			return
		}
		document = keys
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document)
}
