package report

import (
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// IsTerminal reports whether a person reads out as it is written.
func IsTerminal(out io.Writer) bool {
	file, isFile := out.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// Untrusted returns a writer for an agent's output. On a terminal it shows control
// characters instead of obeying them; a pipe gets every byte. Close flushes it.
func Untrusted(out io.Writer) io.WriteCloser {
	if !IsTerminal(out) {
		return transform.NewWriter(out, transform.Nop)
	}
	return transform.NewWriter(out, runes.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || r == '\r' || !unicode.IsControl(r):
			return r
		case r < ' ':
			return '␀' + r
		}
		return unicode.ReplacementChar
	}))
}

// UntrustedScreen is Untrusted for a program that draws on the terminal. It drops the control
// strings, by which that could also set the clipboard or the window's title, or send files.
func UntrustedScreen(out io.Writer) io.WriteCloser {
	if !IsTerminal(out) {
		return Untrusted(out)
	}
	return transform.NewWriter(out, screenFilter())
}

func screenFilter() transform.Transformer {
	isC1 := func(r rune) bool { return r >= 0x80 && r <= 0x9f }
	return transform.Chain(runes.ReplaceIllFormed(), runes.Remove(runes.Predicate(isC1)), &stringDropper{})
}

// stringDropper holds an escape back until the next byte tells what it starts.
type stringDropper struct{ afterEscape, inString bool }

func (d *stringDropper) Reset() { *d = stringDropper{} }

func (d *stringDropper) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	const escape, bell = 0x1b, 0x07
	for ; read < len(src); read++ {
		if len(dst)-written < 2 {
			return written, read, transform.ErrShortDst
		}
		switch b := src[read]; {
		case b == escape:
			d.afterEscape, d.inString = true, false
		case d.inString:
			d.inString = b != bell && b != '\n'
		case !d.afterEscape:
			written += copy(dst[written:], []byte{b})
		case b < ' ' || b > '~': // a terminal would go on waiting for the escape's next byte
			d.afterEscape = false
		default:
			d.afterEscape, d.inString = false, strings.IndexByte("]P_^Xk", b) >= 0
			if !d.inString && b != '\\' {
				written += copy(dst[written:], []byte{escape, b})
			}
		}
	}
	return written, read, nil
}
