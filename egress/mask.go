package egress

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maskText stands in all that is kept or shown of a request for a part of its path that may be a secret.
const maskText = "***"

const (
	// minSecretLength is that of 64 bits in hex.
	minSecretLength = 16
	// minSecretBreaks is how many breaks that many characters of base64 nearly always have, and few names do.
	minSecretBreaks = 4
)

var (
	// wordOrEscape finds the words of base64's two alphabets. It takes any other escape whole, so that its digits start no word.
	wordOrEscape = regexp.MustCompile(`(?:[\w+=~-]|%(?i:2b|2d|2f|3d|5f|7e))+|%[[:xdigit:]]{2}`)
	groupedHex   = regexp.MustCompile(`[[:xdigit:]-]{20}`)
	// unlikeWords finds what a compound name lacks: a digit, or five consonants in a row.
	unlikeWords = regexp.MustCompile(`\d|[b-df-hj-np-tv-xzB-DF-HJ-NP-TV-XZ]{5}`)
	notSlash    = regexp.MustCompile(`[^/]+`)
)

// MaskPath hides each word of an escaped path that may be a secret, as in the URL of a webhook or
// a signed link. A hash or an ID cannot be told from one, and is hidden too.
func MaskPath(escaped string) string {
	if !hasLongSegment(escaped) {
		return escaped
	}
	return wordOrEscape.ReplaceAllStringFunc(escaped, func(word string) string {
		text, _ := url.PathUnescape(word) // its escapes are whole
		if !groupedHex.MatchString(text) && !hasUnbrokenRun(text) && !looksLikeBase64(text) {
			return word
		}
		// An encoded slash stays, since no "*" of a rule matches one.
		return strings.ReplaceAll(notSlash.ReplaceAllLiteralString(text, maskText), "/", "%2F")
	})
}

func hasLongSegment(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if len(segment) >= minSecretLength {
			return true
		}
	}
	return false
}

// hasUnbrokenRun finds a secret in hex, base32 or base36.
func hasUnbrokenRun(word string) bool {
	for run := range strings.FieldsFuncSeq(word, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if len(run) >= 2*minSecretLength || len(run) >= minSecretLength && unlikeWords.MatchString(run) {
			return true
		}
	}
	return false
}

// looksLikeBase64 goes by padding, or by breaks. A break is where a letter and a digit meet, or in mixed case where a capital follows a letter.
func looksLikeBase64(word string) bool {
	if len(word) < minSecretLength {
		return false
	}
	if strings.HasSuffix(word, "=") {
		return true
	}
	isMixed := strings.ContainsFunc(word, unicode.IsLower)
	var breaks []int
	for i := 1; i < len(word); i++ {
		before, next := rune(word[i-1]), rune(word[i])
		if unicode.IsLetter(before) && (unicode.IsDigit(next) || isMixed && unicode.IsUpper(next)) || unicode.IsDigit(before) && unicode.IsLetter(next) {
			breaks = append(breaks, i)
		}
		if len(breaks) >= minSecretBreaks && i-breaks[len(breaks)-minSecretBreaks] < minSecretLength {
			return true
		}
	}
	return false
}

// Masked is the request with its path or repository as MaskPath leaves it. Only a wildcard allows
// what is hidden, also in a request that was read from a path which was masked before.
func (r Request) Masked() Request {
	if r.Kind == Fetch || r.Kind == Push {
		r.subject = maskSegments(r.subject)
	} else {
		r.place = maskSegments(r.place)
	}
	return r
}

func maskSegments(segments []string) []string {
	masked := slices.Clone(segments)
	for i, segment := range masked {
		text, _ := decodeSegment(MaskPath(encodeSegment(segment))) // it was decoded before
		masked[i] = strings.ReplaceAll(text, maskText, stranger)
	}
	return masked
}

// IsInDoubt reports whether the rules may or may not allow a Masked request, since one could spell out what is hidden.
func (r *Requests) IsInDoubt(request Request) bool {
	isHidden := func(segment string) bool { return strings.Contains(segment, stranger) }
	if !slices.ContainsFunc(request.subject, isHidden) && !slices.ContainsFunc(request.place, isHidden) || r.Allows(request) {
		return false
	}
	meant := request.Permit()
	if request.subject == nil {
		meant.subject = glob{parts: []part{{wild: true}}}
	}
	if request.Kind == Push && request.place == nil {
		meant.place = glob{deep: true}
	}
	return r.AllowsAnyOf(meant)
}
