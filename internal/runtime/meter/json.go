package meter

import (
	"bytes"
	"encoding/json"
	"strings"
)

const (
	// maxTokenBytes is how much of a key or a value is kept.
	maxTokenBytes = 256
	maxDepth      = 512
)

// scalar is a string, a number, true, false or null.
type scalar struct {
	// path is the keys that lead to it, in lower case and with dots between. Arrays leave no trace.
	path []byte
	// text is the start of the value, as it was written, without quotes.
	text []byte
	size int
}

func (s scalar) key() []byte { return s.path[bytes.LastIndexByte(s.path, '.')+1:] }

// unescape gives what JSON text between quotes means.
func unescape(text []byte) []byte {
	var plain string
	if bytes.IndexByte(text, '\\') < 0 || json.Unmarshal([]byte(`"`+string(text)+`"`), &plain) != nil {
		return text
	}
	return []byte(plain)
}

// listener takes what a scanner finds.
type listener interface {
	value(scalar)
	// endObject follows each object that is inside no other.
	endObject()
}

// scanner reads JSON in pieces of any size. A decoder would hold each string whole, and a task
// chooses how long those are. It checks no more of the grammar than it needs to stay in step.
type scanner struct {
	listener listener
	// open has, for each open object, where its keys start in path; and -1 for an array.
	open    []int
	objects int
	path    []byte
	token   []byte
	size    int

	inString, escaped, wantsKey bool
	// broken says that the text is no JSON. Nothing more is read.
	broken bool
}

func (s *scanner) reset() {
	*s = scanner{listener: s.listener, open: s.open[:0], path: s.path[:0], token: s.token[:0]}
}

func (s *scanner) feed(p []byte) {
	for len(p) > 0 && !s.broken {
		if s.inString {
			p = s.feedString(p)
			continue
		}
		s.feedByte(p[0])
		p = p[1:]
	}
}

func (s *scanner) keep(p []byte) {
	s.token = append(s.token, p[:min(len(p), maxTokenBytes-len(s.token))]...)
	s.size += len(p)
}

func (s *scanner) feedString(p []byte) (rest []byte) {
	for i, c := range p {
		if c == '"' && !s.escaped {
			s.keep(p[:i])
			s.inString = false
			s.endToken()
			return p[i+1:]
		}
		s.escaped = c == '\\' && !s.escaped
	}
	s.keep(p)
	return nil
}

func (s *scanner) feedByte(c byte) {
	if c >= '0' && c <= '9' || strings.IndexByte("+-.Eaeflnrstu", c) >= 0 {
		s.keep([]byte{c})
		return
	}
	if s.size > 0 {
		s.endToken()
	}
	switch c {
	case '"':
		s.inString = true
	case '{':
		s.open, s.objects, s.wantsKey = append(s.open, len(s.path)), s.objects+1, true
	case '[':
		s.open = append(s.open, -1)
	case '}', ']':
		s.leave(c == '}')
	case ',':
		s.wantsKey = s.inObject()
	case ':', ' ', '\t', '\r', '\n':
	default:
		s.broken = true
	}
	s.broken = s.broken || len(s.open) > maxDepth
}

func (s *scanner) inObject() bool { return len(s.open) > 0 && s.open[len(s.open)-1] >= 0 }

func (s *scanner) leave(object bool) {
	if len(s.open) == 0 || s.inObject() != object {
		s.broken = true
		return
	}
	start := s.open[len(s.open)-1]
	s.open, s.wantsKey = s.open[:len(s.open)-1], false
	if !object {
		return
	}
	s.path = s.path[:start]
	s.objects--
	if s.objects == 0 {
		s.listener.endObject()
	}
}

func (s *scanner) endToken() {
	if s.wantsKey && s.inObject() {
		s.enterKey()
	} else if s.objects > 0 {
		s.listener.value(scalar{s.path, s.token, s.size})
	}
	s.token, s.size, s.wantsKey = s.token[:0], 0, false
}

// enterKey folds case, as some servers do, and keeps a dot in a key from passing for a level.
func (s *scanner) enterKey() {
	s.path = s.path[:s.open[len(s.open)-1]]
	if s.objects > 1 {
		s.path = append(s.path, '.')
	}
	for _, c := range unescape(s.token) {
		switch {
		case c == '.':
			c = '?'
		case c >= 'A' && c <= 'Z':
			c += 'a' - 'A'
		}
		s.path = append(s.path, c)
	}
}
