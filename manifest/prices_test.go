package manifest

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

func pricesIn(text string) (Prices, string) {
	prices, problems := ReadPrices(fstest.MapFS{ConfigFile: {Data: []byte(text)}})
	return prices, fmt.Sprint(problems)
}

func TestTheClosestPriceCounts(t *testing.T) {
	prices, problems := pricesIn("\ufeff# Dollars\r\nprices:\r\n  big: {input: 3, output: 15, cache_read: 0.3}\r\n  big*: {input: 2, output: 2}\r\n  big-mini*: {input: 0, output: .5}\r\n")
	for model, want := range map[string]string{"big": "{3 0.3 3 15} true", "big-2": "{2 2 2 2} true", "big-mini-1": "{0 0 0 0.5} true", "": "{0 0 0 0} false"} {
		if got := fmt.Sprint(prices.Of(model)); got != want || problems != "[]" {
			t.Errorf("%s: got %s and %s, want %s", model, got, problems, want)
		}
	}
}

func TestAWrongPriceIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		"m: {input: $3, output: 1}": "no currency", "m: {input: -1, output: 1}": "zero or more", "m: {input: NaN, output: 1}": "zero or more",
		"m: {input: 1}": "output", `"*-mini": {input: 1, output: 1}`: "before its end",
	} {
		if _, problems := pricesIn("prices: {" + text + "}"); !strings.Contains(problems, want) {
			t.Errorf("%s: got %s", text, problems)
		}
	}
}
