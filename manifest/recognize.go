package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// A manifest that is skipped by mistake retires its task. So everything in this file leans
// towards calling a doubtful document ours, which makes it an error that someone sees.

const (
	apiGroup   = "ax.io"
	apiVersion = apiGroup + "/v1alpha1"
)

var kindNames = []string{string(KindTask), string(KindWorkspace), string(KindGateway), string(KindModel)}

// documentKinds are AX's kinds and our own.
var documentKinds = append(slices.Clip(kindNames), string(KindSettings))

// isManifest reports whether a document is meant for AX.
func (v value) isManifest() bool {
	// Another tool's document may break our rules, so what the probe finds is dropped.
	probe := (&decoder{scope: v.d.scope}).root(v.node)
	if meantForAX(probe) {
		return true
	}
	items := probe
	if topField(probe, "kind").literal() == "List" {
		items = topField(probe, "items")
	}
	if slices.ContainsFunc(items.list(), meantForAX) {
		v.fail("is a list of manifests", "make each a document of its own, with --- between them")
	}
	return false
}

// topField finds a top-level key, however it is capitalized.
func topField(v value, name string) value {
	if v.is(yaml.MappingNode) {
		for _, e := range v.entries() {
			if strings.EqualFold(camelCase(e.key.Value), name) {
				return v.child(e.value, "", name)
			}
		}
	}
	return v.child(nil, "", name)
}

func meantForAX(v value) bool {
	version := topField(v, "apiVersion").literal()
	if group := groupOf(version); group == apiGroup || group == settingsGroup {
		return true
	}
	kind := topField(v, "kind").literal()
	// AX itself takes a manifest with no apiVersion.
	hasBody := topField(v, "metadata").isSet() || topField(v, "spec").isSet()
	return hasBody && !isForeignVersion(version) &&
		slices.ContainsFunc(documentKinds, func(name string) bool { return strings.EqualFold(name, kind) })
}

func groupOf(version string) string {
	group, _, _ := strings.Cut(version, "/")
	return strings.ToLower(strings.TrimSpace(group))
}

// isForeignVersion reports whether an apiVersion names an API group that is no slip for ours.
func isForeignVersion(version string) bool {
	group := groupOf(version)
	if !strings.Contains(version, "/") || strings.Contains(group, "${") || group == "ax" || strings.HasPrefix(group, "ax.") ||
		strings.HasPrefix(group, "axsync") {
		return false
	}
	return len(group) > maxWordLength || min(levenshtein.ComputeDistance(group, apiGroup), levenshtein.ComputeDistance(group, settingsGroup)) > 2
}

var (
	groupMention = regexp.MustCompile(`(?i)\bax\.io\b|\baxsync\.io/v\d`)
	versionLine  = regexp.MustCompile(`(?m)^apiVersion: *["']?([^\s"']+)`)
	kindLine     = regexp.MustCompile(`(?m)^kind:`)
	ourKind      = regexp.MustCompile(`(?i)\bkind["']?: *["']?(` + strings.Join(documentKinds, "|") + `)\b`)
	helmAction   = regexp.MustCompile(`\{\{-? *(\.Values|\.Release|\.Chart|(include|template|define|range|with|if|toYaml) )`)
)

// signBytes is the most that a sign takes, from its first word on.
const signBytes = 64

var sign = regexp.MustCompile(`^(ax\.io\b|axsync\.io/v\d|kind["']?\s*:[\s\x{a0}]*["']?(` + strings.ToLower(strings.Join(documentKinds, "|")) + `)\b)`)

// hasSign reports whether text has words that every manifest has. It is quick enough for any size.
func hasSign(text []byte) bool {
	text = bytes.ToLower(bytes.ReplaceAll(text, []byte{0}, nil)) // which makes ASCII of UTF-16
	for _, word := range []string{apiGroup, settingsGroup, "kind"} {
		for at := 0; ; at += len(word) {
			next := bytes.Index(text[at:], []byte(word))
			if next < 0 {
				break
			}
			at += next
			startsWord := at == 0 || !unicode.IsLetter(rune(text[at-1])) || text[at-1] >= utf8.RuneSelf
			if startsWord && sign.Match(text[at:min(at+signBytes, len(text))]) {
				return true
			}
		}
	}
	return false
}

// belongsToAnotherTool judges a file that does not parse. Lacking a sign of AX is not enough,
// since damage may have taken the sign: the file must show that it is something else.
func belongsToAnotherTool(content []byte) bool {
	if groupMention.Match(content) {
		return false
	}
	foreign, core := 0, 0
	for _, match := range versionLine.FindAllSubmatch(content, -1) {
		if isForeignVersion(string(match[1])) {
			foreign++
		} else if bytes.Equal(match[1], []byte("v1")) {
			core++
		}
	}
	if ours := len(ourKind.FindAllIndex(content, -1)); ours > 0 {
		return ours <= foreign && len(kindLine.FindAllIndex(content, -1)) <= foreign+core
	}
	return foreign+core > 0 || helmAction.Match(content)
}
