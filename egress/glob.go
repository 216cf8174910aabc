package egress

import (
	"errors"
	"slices"
	"strings"
)

// glob is a pattern for a list of segments, such as those of a path.
type glob struct {
	parts []part
	// deep lets any number of segments follow the parts.
	deep bool
}

// part matches one segment: its prefix alone, or if wild, one character or more between prefix and suffix.
type part struct {
	prefix, suffix string
	wild           bool
}

const (
	// fence stands before a character at which some servers split a segment. No wildcard matches it.
	fence = "\x01"
	// stranger is in no pattern, so only a wildcard matches it. It stands for any text, or for text that is masked.
	stranger = "\x02"
)

var errStars = errors.New(`a segment may have one "*", and "**" must be the whole last segment`)

// parseGlob reads segments. decode is given the text around each "*".
func parseGlob(segments []string, decode func(string) (string, error)) (glob, error) {
	var g glob
	if last := len(segments) - 1; last >= 0 && segments[last] == "**" {
		g.deep, segments = true, segments[:last]
	}
	for _, segment := range segments {
		before, after, wild := strings.Cut(segment, "*")
		if strings.Contains(after, "*") {
			return g, errStars
		}
		prefix, prefixErr := decode(before)
		suffix, suffixErr := decode(after)
		if prefixErr != nil {
			return g, prefixErr
		}
		if suffixErr != nil {
			return g, suffixErr
		}
		g.parts = append(g.parts, part{prefix, suffix, wild})
	}
	return g, nil
}

func literalGlob(segments []string) glob {
	g := glob{parts: make([]part, len(segments))}
	for i, segment := range segments {
		g.parts[i].prefix = segment
	}
	return g
}

// globAround matches the segments, whatever their strangers stand for.
func globAround(segments []string) glob {
	g := literalGlob(segments)
	for i, segment := range segments {
		first, last := strings.Index(segment, stranger), strings.LastIndex(segment, stranger)
		if first < 0 {
			continue
		}
		if strings.Contains(segment[first:last], fence) {
			return glob{g.parts[:i], true}
		}
		g.parts[i] = part{segment[:first], segment[last+len(stranger):], true}
	}
	return g
}

func (g glob) format(encode func(string) string) string {
	segments := make([]string, len(g.parts), len(g.parts)+1)
	for i, p := range g.parts {
		segments[i] = encode(p.prefix)
		if p.wild {
			segments[i] += "*" + encode(p.suffix)
		}
	}
	if g.deep {
		segments = append(segments, "**")
	}
	return strings.Join(segments, "/")
}

func (g glob) isEmpty() bool { return len(g.parts) == 0 && !g.deep }

func (p part) matches(segment string) bool {
	if !p.wild {
		return segment == p.prefix
	}
	rest, hasPrefix := strings.CutPrefix(segment, p.prefix)
	middle, hasSuffix := strings.CutSuffix(rest, p.suffix)
	return hasPrefix && hasSuffix && middle != "" && !strings.Contains(middle, fence)
}

func (g glob) matches(segments []string) bool {
	if g.deep && len(segments) > len(g.parts) {
		segments = segments[:len(g.parts)]
	}
	return slices.EqualFunc(g.parts, segments, part.matches)
}

// sample is a segment that another part matches only if it matches all that p does.
func (p part) sample() string {
	if p.wild {
		return p.prefix + stranger + p.suffix
	}
	return p.prefix
}

func (p part) covers(other part) bool { return p.matches(other.sample()) }

func (g glob) covers(other glob) bool {
	parts := other.parts
	if g.deep && len(parts) > len(g.parts) {
		parts = parts[:len(g.parts)]
	}
	return (g.deep || !other.deep) && slices.EqualFunc(g.parts, parts, part.covers)
}

// meet returns a part within both. Of "ab*" and "*bc" it gives "ab*bc", and so leaves out "abc".
func (p part) meet(other part) (part, bool) {
	longer := func(a, b string) string {
		if len(a) > len(b) {
			return a
		}
		return b
	}
	for _, both := range []part{p, other, {longer(p.prefix, other.prefix), longer(p.suffix, other.suffix), true}} {
		if p.covers(both) && other.covers(both) {
			return both, true
		}
	}
	return part{}, false
}

// meet returns a glob within both, if there is one.
func (g glob) meet(other glob) (glob, bool) {
	if len(g.parts) > len(other.parts) {
		g, other = other, g
	}
	if len(g.parts) < len(other.parts) && !g.deep {
		return glob{}, false
	}
	both := glob{slices.Clone(other.parts), g.deep && other.deep}
	for i, p := range g.parts {
		var meets bool
		if both.parts[i], meets = p.meet(other.parts[i]); !meets {
			return glob{}, false
		}
	}
	return both, true
}
