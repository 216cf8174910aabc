package diff

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/internal/display"
)

// Edit is what happens to a field.
type Edit string

// The edits of a field.
const (
	Added   Edit = "added"
	Changed Edit = "changed"
	Removed Edit = "removed"
)

// Field is one difference. Before and After are for people: they are shortened, and both
// empty for a value that must not be shown.
type Field struct {
	Path   string `json:"path"`
	Edit   Edit   `json:"edit"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	Note   string `json:"note,omitempty"`
}

// fields collects differences. The empty string is an absent value.
type fields struct {
	list []Field
	// sensitive hides all free text, because a secret may be anywhere in it.
	sensitive bool
}

func editOf(hadValue, hasValue bool) Edit {
	switch {
	case !hadValue:
		return Added
	case !hasValue:
		return Removed
	}
	return Changed
}

// Append adds to a list how a setting differs, if it does. The empty string is an absent value.
func Append(list []Field, path, before, after string) []Field {
	if before == after {
		return list
	}
	return append(list, Field{Path: path, Edit: editOf(before != "", after != ""), Before: before, After: after})
}

// shown adds a value that cannot hold a secret variable.
func (f *fields) shown(path, before, after string) {
	if before == after {
		return
	}
	field := Field{Path: path, Edit: editOf(before != "", after != "")}
	field.Before, field.After = excerpts(display.Redact(before), display.Redact(after))
	f.list = append(f.list, field)
}

func (f *fields) freeText(path, before, after string) {
	if f.sensitive {
		f.hidden(path, before, after)
	} else {
		f.shown(path, before, after)
	}
}

func (f *fields) hidden(path, before, after string) {
	if before != after {
		f.list = append(f.list, Field{Path: path, Edit: editOf(before != "", after != "")})
	}
}

// hiddenEntries names the entries that differ, and never their values.
func (f *fields) hiddenEntries(prefix string, before, after map[string]string) {
	for _, name := range namesOf(before, after) {
		old, had := before[name]
		next, has := after[name]
		if had != has || old != next {
			f.list = append(f.list, Field{Path: prefix + name, Edit: editOf(had, has)})
		}
	}
}

// leaf is a field of a struct, or of a struct in it, under its JSON name.
type leaf struct {
	path  string
	index []int
}

func leavesOf(of reflect.Type, prefix string, index []int) []leaf {
	var leaves []leaf
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		at := slices.Concat(index, field.Index)
		if field.Type.Kind() == reflect.Struct {
			leaves = append(leaves, leavesOf(field.Type, prefix+name+".", at)...)
		} else {
			leaves = append(leaves, leaf{prefix + name, at})
		}
	}
	return leaves
}

// byType shows as much of a value as its type makes safe: numbers and truth values always,
// text unless a secret went into the spec, of a map the keys, and of all else only the name.
func (f *fields) byType(path string, before, after reflect.Value) {
	if before.IsZero() && after.IsZero() {
		return
	}
	switch kind := before.Kind(); {
	case kind == reflect.Bool:
		f.shown(path, fmt.Sprint(before), fmt.Sprint(after))
	case before.CanInt():
		f.shown(path, numberText(before), numberText(after))
	case kind == reflect.String:
		f.freeText(path, before.String(), after.String())
	case before.Type() == reflect.TypeFor[[]string]():
		f.freeText(path, words(before.Interface().([]string)), words(after.Interface().([]string)))
	case kind == reflect.Map:
		f.hiddenEntries(path+".", entriesOf(before), entriesOf(after))
	default:
		f.hidden(path, encoded(before), encoded(after))
	}
}

// numberText is empty for zero, which is how a launch spec leaves a number unset.
func numberText(value reflect.Value) string {
	if value.IsZero() {
		return ""
	}
	return fmt.Sprint(value)
}

func entriesOf(value reflect.Value) map[string]string {
	if entries, isText := value.Interface().(map[string]string); isText {
		return entries
	}
	entries := map[string]string{}
	for key, entry := range value.Seq2() {
		entries[key.String()] = encoded(entry)
	}
	return entries
}

// encoded is equal for equal values, and empty for a zero one.
func encoded(value reflect.Value) string {
	if value.IsZero() {
		return ""
	}
	text, _ := json.Marshal(value.Interface()) // The spec was hashed as JSON.
	return string(text)
}

func namesOf[V any](before, after map[string]V) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	return slices.Compact(names)
}

const (
	maxShownRunes = 100
	// maxNewBytes is more, since no part of a new value is known to the reader.
	maxNewBytes  = 1000
	contextRunes = 24
)

// excerpts cuts two long values around their first difference.
func excerpts(before, after string) (string, string) {
	if len(before) <= maxShownRunes && len(after) <= maxShownRunes || before == "" && len(after) <= maxNewBytes {
		return before, after
	}
	old, next := []rune(before), []rune(after)
	same := 0
	for same < len(old) && same < len(next) && old[same] == next[same] {
		same++
	}
	start := max(0, same-contextRunes)
	cut := func(runes []rune) string {
		end := min(len(runes), start+maxShownRunes)
		text := string(runes[start:end])
		if start > 0 {
			text = "…" + text
		}
		if end < len(runes) {
			text += "…"
		}
		return text
	}
	return cut(old), cut(next)
}

// words writes a list so that different lists read differently.
func words(list []string) string {
	quoted := make([]string, len(list))
	for i, word := range list {
		quoted[i] = word
		if word == "" || strings.ContainsAny(word, " \t\r\n\"\\") {
			quoted[i] = strconv.Quote(word)
		}
	}
	return strings.Join(quoted, " ")
}
