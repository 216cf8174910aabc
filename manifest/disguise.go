package manifest

import (
	"bytes"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// disguise is a form in which a tool leaves a file, and in which its manifests cannot be seen.
type disguise struct {
	prefix, cause string
	// fix is set if the form is an error, because a checkout may show the manifests where a commit
	// does not. Any other form stands in the way only of a removal.
	fix string
}

var disguises = []disguise{
	{"version https://git-lfs", "it is a Git LFS pointer", "run `git lfs untrack` on it, then `git add --renormalize .`"},
	{"/annex/objects/", "it is a git-annex pointer", "run `git annex unannex` on it, and commit it as text"},
	{"\x00GITCRYPT", "it is encrypted with git-crypt", "commit it as plain text, with its secrets in variables"},
	{"\x00\x00\x00\x00", "it is filled with NUL bytes, as a crash can leave a file", "restore it with `git restore`"},
	{"$ANSIBLE_VAULT;", "it is encrypted with Ansible Vault", ""},
	{"-----BEGIN AGE ENCRYPTED", "it is encrypted with age", ""},
	{"-----BEGIN PGP MESSAGE", "it is encrypted with GPG", ""},
}

var sopsDisguise = disguise{cause: "it is encrypted with sops", fix: "commit it as plain text, with its secrets in variables"}

func disguiseOf(content []byte) *disguise {
	for i, form := range disguises {
		if bytes.HasPrefix(content, []byte(form.prefix)) {
			return &disguises[i]
		}
	}
	return nil
}

func (d disguise) problem(name string, isManifest bool) Diagnostic {
	fix := d.fix
	if !isManifest {
		fix += "; " + excludeAdvice
	}
	return errorAt(Position{File: name}, "cannot be read: "+d.cause, fix)
}

// isUnderSops reports whether sops has encrypted a document that is, or may be, a manifest.
// It leaves the keys readable, and often the kind.
func (v value) isUnderSops() bool {
	if !v.is(yaml.MappingNode) || !slices.ContainsFunc(v.node.Content, func(key *yaml.Node) bool { return key.Value == "sops" }) {
		return false
	}
	probe := (&decoder{scope: v.d.scope}).root(v.node)
	hidesKind := strings.HasPrefix(topField(probe, "kind").literal(), "ENC[")
	return topField(topField(probe, "sops"), "mac").isSet() && (meantForAX(probe) || hidesKind && topField(probe, "spec").isSet())
}
