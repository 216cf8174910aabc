package meter

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// Whatever a JSON library takes for a request in the background, the scanner does too.
func FuzzTheScannerAgreesWithADecoder(f *testing.F) {
	for _, seed := range []string{
		`{"background":true}`, `{"a":"\\","b\u0061ckground" : true}`, `{"a":[{"background":true},[],{}],"b":"\"background\":true"}`,
		`{"a":{},"Background":true,"max_tokens":1e3}`, `{"":{"background":true}}`, `{"` + strings.Repeat("k", 300) + `":1,"background":true}`, `{]`,
	} {
		f.Add([]byte(seed), uint8(1))
	}
	f.Fuzz(func(t *testing.T, text []byte, piece uint8) {
		var whole, inPieces request
		first, second := scanner{listener: &whole}, scanner{listener: &inPieces}
		first.feed(text)
		for part := range slices.Chunk(text, int(piece)+1) {
			second.feed(part)
		}
		if whole != inPieces || first.broken != second.broken {
			t.Fatalf("got %+v and %+v", whole, inPieces)
		}
		var fields map[string]json.RawMessage
		if json.Unmarshal(text, &fields) != nil || fields == nil || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxDepth {
			return
		}
		if first.broken || !whole.whole || string(fields["background"]) == "true" && !whole.background {
			t.Errorf("got %+v, and broken is %t", whole, first.broken)
		}
	})
}

func TestTheScannerKeepsLittleOfALargeRequest(t *testing.T) {
	var asked request
	s := scanner{listener: &asked}
	long := strings.Repeat("x", 1<<20)
	s.feed([]byte(`{"` + long + `":"` + long + `","model":"m","n":2,"max_tokens":7,"input":[{"background":true}]}`))
	if held := cap(s.token) + cap(s.path); held > 4*maxTokenBytes || asked.model != "m" || asked.mostOutput() != 14 || asked.background {
		t.Errorf("held %d bytes, and got %+v", held, asked)
	}
	s.feed(bytes.Repeat([]byte("["), 1<<20))
	if !s.broken || len(s.open) > maxDepth+1 {
		t.Errorf("went %d deep", len(s.open))
	}
}
