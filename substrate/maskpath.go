package substrate

import (
	"regexp"
	"strings"
	"unicode"
)

// MaskedText stands in the request log for a part of a path that may be a secret.
const MaskedText = "***"

var longWord = regexp.MustCompile(`[\w-]{20,}`)

// MaskPath hides each long word that looks random, as the secret in a webhook's URL does. Names in
// camel case have too few capitals for that, and hashes have one case.
func MaskPath(path string) string {
	if !strings.ContainsFunc(path, unicode.IsUpper) {
		return path
	}
	return longWord.ReplaceAllStringFunc(path, func(word string) string {
		var upper, lower int
		for _, letter := range word {
			switch {
			case unicode.IsUpper(letter):
				upper++
			case unicode.IsLower(letter):
				lower++
			}
		}
		if 6*min(upper, lower) < len(word) {
			return word
		}
		return MaskedText
	})
}
