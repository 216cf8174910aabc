package display

import (
	"context"
	"errors"
	"fmt"
	"testing"
)

func TestMask(t *testing.T) {
	KeepSecret(`p"w<d`)
	KeepSecret("sk-0123456789abcdefghijklmnop")
	KeepSecret("1")
	for text, want := range map[string]string{
		`value p"w<d is bad`:                     "value *** is bad",
		`{"A":"p\"w\u003cd"}`:                    `{"A":"***"}`,
		`"{\"A\":\"p\\\"w\\u003cd\"}"`:           `"{\"A\":\"***\"}"`,
		"GET /?q=p%22w%3Cd":                      "GET /?q=***",
		"Bearer sk-0123456789abcdef... too long": "Bearer ***... too long",
		"bad login Basic bWU6aHVudGVyMg==":       "bad login Basic ***",
		"me: hunter2, exit 1":                    "me: ***, exit 1",
		"https://token@example.com/a@b.git":      "https://***@example.com/a@b.git",
		"git@example.com:r.git":                  "git@example.com:r.git",
	} {
		if got := Mask(text, LoginSecrets("me", "hunter2")...); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAMaskedErrorKeepsItsKind(t *testing.T) {
	err := MaskError(fmt.Errorf("hunter2: %w", context.Canceled), "hunter2")
	if err.Error() != "***: context canceled" || !errors.Is(err, context.Canceled) || errors.Unwrap(err) != nil {
		t.Errorf("got %#v", err)
	}
}
