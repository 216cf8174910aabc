package egress

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	fenced = strings.NewReplacer("/", fence+"/", ";", fence+";", "?", fence+"?", "#", fence+"#")
	// encodedTwice finds what a second decoding would turn into a dot, a slash or another escape.
	encodedTwice = regexp.MustCompile(`(?i)%(2e|2f|5c|25|3b|u[0-9a-f]{4})`)
)

// splitPath decodes the segments of a path as it is sent. It refuses one that a server could
// take for another path, so that no rule has to guess how servers tidy paths up.
func splitPath(escaped string) ([]string, error) {
	rest, isAbsolute := strings.CutPrefix(escaped, "/")
	if !isAbsolute {
		return nil, errors.New(`the path does not start with "/"`)
	}
	segments := strings.Split(rest, "/")
	for i, raw := range segments {
		segment, err := decodeSegment(raw)
		switch {
		case err != nil:
			return nil, err
		case segment == "" && i < len(segments)-1:
			return nil, errors.New("the path has an empty segment")
		case hasDotSegment(segment):
			return nil, errors.New(`the path has a "." or ".." segment`)
		}
		segments[i] = segment
	}
	return segments, nil
}

func decodeSegment(raw string) (string, error) {
	text, err := url.PathUnescape(raw)
	switch {
	case err != nil:
		return "", errors.New(`the path has a "%" that starts no escape`)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, `\`):
		return "", errors.New("the path has a backslash, a control character or bytes that are not UTF-8")
	case strings.Contains(text, "%") && encodedTwice.MatchString(text):
		return "", errors.New("the path is encoded twice")
	}
	return fenced.Replace(text), nil
}

// hasDotSegment also finds "a%2F..", "..;x" and ".. ", which some servers take for "..".
func hasDotSegment(segment string) bool {
	for piece := range strings.SplitSeq(segment, fence) {
		if dots := strings.Trim(piece, "/;?# "); dots == "." || dots == ".." {
			return true
		}
	}
	return false
}

var readable = strings.NewReplacer("%40", "@", "%2C", ",", url.PathEscape(stranger), maskText)

func encodeSegment(segment string) string {
	return readable.Replace(url.PathEscape(strings.ReplaceAll(segment, fence, "")))
}

func parsePathGlob(text string) (glob, error) {
	if strings.ContainsAny(text, "?#") {
		return glob{}, errors.New("a rule has a path alone, and allows any query")
	}
	if _, err := splitPath(text); err != nil {
		return glob{}, err
	}
	return parseGlob(strings.Split(text[1:], "/"), decodeSegment)
}
