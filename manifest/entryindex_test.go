package manifest

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"
)

func TestTheIndexFindsWhatAScanDoes(t *testing.T) {
	labels := rapid.MapOfN(rapid.SampledFrom([]string{"k", "l"}), rapid.SampledFrom([]string{"", "v"}), 0, 2)
	patterns := rapid.SampledFrom([]string{"*", "a", "ab", "a*", "ab*", "a?", "*b", "{a,b}", "[ab]", `\a`, "b"})
	names := rapid.SampledFrom([]string{"a", "ab", "abc", "b"})
	rapid.Check(t, func(t *rapid.T) {
		var x entryIndex[int]
		var entries []*layerEntry[int]
		for i := range 30 {
			entry := &layerEntry[int]{Selector: Selector{"", patterns.Draw(t, "name"), patterns.Draw(t, "atespace"), labels.Draw(t, "labels")}, rank: rank{order: i}}
			x.add(entry)
			entries = append(entries, entry)
		}
		for _, entry := range entries[:10] {
			x.remove(entry)
		}
		object := Object{
			Key: Key{KindTask, names.Draw(t, "atespace"), names.Draw(t, "name")}, Labels: labels.Draw(t, "labels"),
			Matrix: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "matrix"),
		}
		want := slices.DeleteFunc(entries[10:], func(entry *layerEntry[int]) bool { return !entry.Matches(object) })
		if got := x.matching(object); !slices.Equal(got, want) {
			t.Fatalf("found %d entries of %d", len(got), len(want))
		}
	})
}

func TestAnEntryForEachTaskCrowdsNoShelf(t *testing.T) {
	for form, selector := range map[string]func(id string) Selector{
		"name":     func(id string) Selector { return Selector{Name: id, Atespace: "*"} },
		"prefix":   func(id string) Selector { return Selector{Name: id + "-*", Atespace: "*"} },
		"atespace": func(id string) Selector { return Selector{Name: "*", Atespace: id} },
		"label": func(id string) Selector {
			return Selector{Name: "t*", Atespace: "*", Labels: map[string]string{"all": "x", "id": id}}
		},
	} {
		var x entryIndex[int]
		for i := range 1000 {
			x.add(&layerEntry[int]{Selector: selector(fmt.Sprint("t", i))})
		}
		for at, entries := range x.shelves {
			if len(entries) > 1 {
				t.Errorf("by %s, %v has %d entries", form, at, len(entries))
			}
		}
	}
}
