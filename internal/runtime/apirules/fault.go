package apirules

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/axsync/axsync/egress"
)

// A fault names a field and never its value, which may be a secret. Its path grows as
// the checks return, so a valid request builds no text.
type fault struct{ path, problem string }

func (f *fault) Error() string { return f.path + ": " + f.problem }

func in(field string, f *fault) *fault {
	if f == nil {
		return nil
	}
	if f.path != "" {
		field += "."
	}
	return &fault{field + f.path, f.problem}
}

func inItem(field string, index int, f *fault) *fault {
	return in(field+"["+strconv.Itoa(index)+"]", f)
}

func must(field string, holds bool, problem string) *fault {
	if holds {
		return nil
	}
	return &fault{field, problem}
}

func required[T any](field string, message *T, check func(*T) *fault) *fault {
	if message == nil {
		return &fault{field, "is required"}
	}
	return in(field, check(message))
}

func optional[T any](field string, message *T, check func(*T) *fault) *fault {
	if message == nil {
		return nil
	}
	return in(field, check(message))
}

func between[N int | int32 | int64](field string, value, low, high N) *fault {
	if value < low || value > high {
		return &fault{field, fmt.Sprintf("must be from %d to %d", low, high)}
	}
	return nil
}

func length(field, text string, low, high int) *fault {
	if len(text) < low || len(text) > high {
		return &fault{field, fmt.Sprintf("must be %d to %d bytes long", low, high)}
	}
	return nil
}

func label(field, text string) *fault {
	return must(field, egress.IsLabel(text), "must be 1 to 63 of a-z, 0-9 and '-', with no '-' at either end")
}

func matches(field, text string, pattern *regexp.Regexp, problem string) *fault {
	return must(field, pattern.MatchString(text), problem)
}

func exactlyOne(names string, set ...bool) *fault {
	count := 0
	for _, isSet := range set {
		if isSet {
			count++
		}
	}
	if count != 1 {
		return &fault{problem: "must set exactly one of " + names}
	}
	return nil
}

func knownEnum[E ~int32](field string, value E, names map[int32]string) *fault {
	_, known := names[int32(value)]
	return must(field, known, "is not a known value")
}

func list[T any](field string, items []T, low, high int, check func(T) *fault) *fault {
	if len(items) < low || len(items) > high {
		return &fault{field, fmt.Sprintf("must have %d to %d items", low, high)}
	}
	for i, item := range items {
		if f := check(item); f != nil {
			return inItem(field, i, f)
		}
	}
	return nil
}

// set is a list in which no two items have the same key.
func set[T any, K comparable](field string, items []T, low, high int, key func(T) K, check func(T) *fault) *fault {
	if f := list(field, items, low, high, check); f != nil || len(items) < 2 {
		return f
	}
	seen := make(map[K]bool, len(items))
	for i, item := range items {
		if seen[key(item)] {
			return inItem(field, i, &fault{problem: "repeats an earlier item"})
		}
		seen[key(item)] = true
	}
	return nil
}

func itself[T any](value T) T { return value }
