package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// provider is where a model API lives and how it takes its key.
type provider struct {
	baseURL string
	// headers are sorted by name. A request has its key put into those that it carries.
	headers []egress.Header
}

var bearer = egress.Header{Name: "authorization", Prefix: "Bearer "}

var providers = map[string]provider{
	"anthropic": {"https://api.anthropic.com", []egress.Header{bearer, {Name: "x-api-key"}}},
	"google":    {"https://generativelanguage.googleapis.com", []egress.Header{{Name: "x-goog-api-key"}}},
	"openai":    {"https://api.openai.com/v1", []egress.Header{bearer}},
}

// ProviderHost is where a known provider's API is.
func ProviderHost(name string) string {
	rule, _ := ruleForURL(providers[name].baseURL)
	return rule.Host
}

// isSecretWord is Kubernetes' rule for a Secret's keys. It also covers names, since the
// oldest form of secretKey uses one word for both.
var isSecretWord = regexp.MustCompile(`^\.?[-\w][-\w.]*$`).MatchString

func (v value) model(object Object) *Model {
	f := v.fields("provider", "model", "secretKey", "secretKeyRef", "apiKey", "parameters")
	m := &Model{Object: object, Launch: &launch.Model{
		Name:       object.Name,
		Provider:   strings.ToLower(f.get("provider").word()),
		Model:      f.get("model").word(),
		Parameters: f.get("parameters").jsonObject(),
	}}
	for _, secret := range []value{f.get("secretKey"), f.get("secretKeyRef"), f.get("apiKey").fields("secretKeyRef").get("secretKeyRef")} {
		if secret.isSet() && m.SecretName != "" {
			secret.warn("has no effect beside the other secret reference", "keep one")
		} else if secret.isSet() {
			m.SecretName, m.SecretKey = secret.secret()
		}
	}
	m.locateAPI(f.get("provider"))
	m.Digest = digestOf(string(mustMarshal(m.Launch)), m.SecretName, m.SecretKey)
	return m
}

func (v value) secret() (name, key string) {
	if v.is(yaml.ScalarNode) {
		return v.secretWord(), v.secretWord()
	}
	return v.secretFields()
}

func (v value) secretFields() (name, key string) {
	f := v.fields("name", "key")
	return f.get("name").required().secretWord(), f.get("key").required().secretWord()
}

func (v value) secretWord() string {
	word := v.word()
	if v.isSet() && (!isSecretWord(word) || len(word) > 253) {
		v.fail(`must name a Secret or its key, in letters, digits, "-", "_" and "."`, "")
	}
	return word
}

// locateAPI sets the rule by which a task reaches the Model's API.
func (m *Model) locateAPI(field value) {
	name, hasKey := m.Launch.Provider, m.SecretName != ""
	known, isKnown := providers[name]
	baseURL := cmp.Or(field.d.baseURLs[name], known.baseURL)
	if baseURL != known.baseURL {
		m.Launch.BaseURL = baseURL
	}
	switch {
	case baseURL == "":
		field.warn(quote(name)+" is not a known provider, so no host is implied and no key is added", providerFix(name))
		return
	case !isKnown && hasKey:
		field.warn(quote(name)+" is not a known provider, so no key is added", "add the key with a Gateway's effects")
	}
	sendsKey := isKnown && hasKey
	// The configuration admits only reachable and loopback URLs.
	rule, err := ruleForURL(baseURL)
	switch {
	case sendsKey && err != nil:
		field.fail("has a baseUrl inside the sandbox, where Substrate's gateway cannot add the key", "remove the Model's secretKey")
	case sendsKey && !rule.Protocol.IsTLS():
		field.fail("has a cleartext baseUrl, and a key is never sent in the clear", "use https in "+ConfigFile+", or remove the Model's secretKey")
	case sendsKey:
		uri := secretURI(m.Atespace, m.SecretName, m.SecretKey)
		rule.Protocol = egress.HTTPS
		for _, header := range known.headers {
			header.CredentialURI = uri
			rule.Headers = append(rule.Headers, header)
		}
	}
	if err == nil {
		m.api = &sourcedRule{rule, field.position()}
	}
}

func providerFix(name string) string {
	if name == "gemini" {
		name = "google"
	}
	names := slices.Sorted(maps.Keys(providers))
	return cmp.Or(DidYouMean(name, names), "use one of "+strings.Join(names, ", ")+", or give it a baseUrl under providers in "+ConfigFile)
}
