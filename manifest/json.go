package manifest

import (
	"encoding/json"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/launch"
)

// jsonObject reads a free-form mapping as compact JSON with sorted keys, or nil if it is empty.
func (v value) jsonObject() json.RawMessage {
	if !v.expect(yaml.MappingNode) {
		return nil
	}
	if text := v.appendJSON(nil); string(text) != "{}" {
		return text
	}
	return nil
}

func (v value) appendJSON(text []byte) []byte {
	switch {
	case !v.isSet():
		return append(text, "null"...)
	case v.node.Kind == yaml.MappingNode:
		return v.appendJSONObject(text)
	case v.node.Kind == yaml.SequenceNode:
		text = append(text, '[')
		for i, node := range v.node.Content {
			if i > 0 {
				text = append(text, ',')
			}
			text = v.child(node, v.parent, v.name).appendJSON(text)
		}
		return append(text, ']')
	case v.node.Tag == "!!bool":
		return append(text, mustMarshal(v.boolean())...)
	case v.node.Tag == "!!int" || v.node.Tag == "!!float":
		return append(text, v.exactNumber()...)
	}
	return append(text, mustMarshal(v.freeText())...)
}

func (v value) appendJSONObject(text []byte) []byte {
	members := map[string]*yaml.Node{}
	for _, e := range v.entries() {
		members[e.key.Value] = e.value
	}
	text = append(text, '{')
	for i, key := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(text, mustMarshal(key)...), ':')
		text = v.child(members[key], v.parent, v.name).appendJSON(text)
	}
	return append(text, '}')
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9][0-9]{3}`)

// isCheapNumber guards exact arithmetic, whose cost grows with the value and not the text.
func isCheapNumber(text string) bool { return len(text) <= 400 && !hugeExponent.MatchString(text) }

// exactNumber gives equal numbers one spelling, and loses no digit.
func (v value) exactNumber() string {
	text := strings.ReplaceAll(v.node.Value, "_", "")
	if v.node.Tag == "!!int" && len(text) <= maxWordLength {
		if number, ok := new(big.Int).SetString(text, 0); ok {
			return number.String()
		}
	}
	if isCheapNumber(text) {
		if number, ok := new(big.Rat).SetString(text); ok {
			digits, _ := number.FloatPrec()
			return number.FloatString(digits)
		}
	}
	v.fail("holds a number that JSON cannot carry", "quote it")
	return "0"
}

// mustMarshal encodes values that the loader built itself, which cannot fail.
func mustMarshal[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

// digestOf hashes an object's meaning. Digests are stored, so the parts keep their order.
func digestOf(parts ...string) string { return launch.Digest(mustMarshal(parts)) }
