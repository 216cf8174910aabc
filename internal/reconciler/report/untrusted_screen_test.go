package report

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/transform"

	"github.com/axsync/axsync/internal/testbed"
)

func TestAProgramMayDrawButSendsNoControlString(t *testing.T) {
	for given, want := range map[string]string{
		"\x1b[31mré\x1b[0m\r\n":      "\x1b[31mré\x1b[0m\r\n",
		"a\x1b]52;c;dGV4dA==\x07b":   "ab",
		"a\x1bPdata\x1b\\b":          "ab",
		"a\u009d0;title\u009cb":      "a0;titleb",
		"a\x1b\x00]0;title\x07b":     "a]0;title\x07b",
		"a\x1b\u0080]0;title\x07b":   "ab",
		"a\x1b]never ended\nthe end": "athe end",
	} {
		shown, err := io.ReadAll(transform.NewReader(iotest.OneByteReader(strings.NewReader(given)), screenFilter()))
		testbed.Check(t, err)
		testbed.Equal(t, string(shown), want)
	}
}
