package manifest

import (
	"io/fs"
	"strconv"
	"strings"
)

// Price is what a million tokens of each kind cost, in the user's own currency.
type Price struct{ Input, CacheRead, CacheWrite, Output float64 }

// Prices are by a model's name, or by the start of one and "*".
type Prices map[string]Price

// Of prefers the model's own name, and then the longest start.
func (p Prices) Of(model string) (Price, bool) {
	price, found := p[model]
	for end := len(model); end >= 0 && !found; end-- {
		price, found = p[model[:end]+"*"]
	}
	return price, found
}

// ReadPrices reads them from axsync.yaml alone, as ReadSettings does.
func ReadPrices(fsys fs.FS) (Prices, []Diagnostic) {
	d := &decoder{file: ConfigFile, scope: &scope{}}
	prices := d.configFields(readConfigFile(fsys)).get("prices").prices()
	return prices, sorted(d.errors)
}

func (v value) prices() Prices {
	prices := Prices{}
	v.each(func(key, item value) {
		if strings.Contains(strings.TrimSuffix(key.node.Value, "*"), "*") {
			key.fail(`has a "*" before its end`, `write a model's name, or its start and "*"`)
		}
		f := item.fields("input", "output", "cacheRead", "cacheWrite")
		input := f.get("input").required().amountOr(0)
		prices[key.node.Value] = Price{
			Input: input, Output: f.get("output").required().amountOr(0),
			CacheRead: f.get("cacheRead").amountOr(input), CacheWrite: f.get("cacheWrite").amountOr(input),
		}
	})
	return prices
}

func (v value) amountOr(fallback float64) float64 {
	const maxAmount = 1e9
	if !v.isSet() {
		return fallback
	}
	amount, err := strconv.ParseFloat(v.literal(), 64)
	if err == nil && amount >= 0 && amount <= maxAmount {
		return amount
	}
	v.fail("must be a number of zero or more", "write the price of a million tokens with no currency, such as 2.50")
	return fallback
}
