package manifest

import (
	"cmp"
	"io/fs"
	"maps"
	"slices"
	"time"
)

// Promotion lets an environment take a commit only once another has run it, healthy, for Soak.
type Promotion struct {
	Environment string        `json:"environment"`
	Soak        time.Duration `json:"soak,omitempty"`
}

// promotion is zero for an environment that has no after.
func (v value) promotion() Promotion {
	if !v.isSet() {
		return Promotion{}
	}
	f := v.fields("environment", "soak")
	return Promotion{f.get("environment").required().literal(), f.get("soak").duration()}
}

// promotions has an entry for each environment. It reports nothing, since each is also read by itself.
func (v value) promotions() map[string]Promotion {
	all := map[string]Promotion{}
	v.d = &decoder{file: v.d.file, subject: v.d.subject, lines: v.d.lines, scope: &scope{}, verbatim: true}
	v.each(func(key, item value) {
		all[key.node.Value] = item.fields(environmentFields...).get("after").promotion()
	})
	return all
}

// rankOf counts the environments that come before one. It is above len(all) in a circle.
func rankOf(all map[string]Promotion, name string) (rank int) {
	for ; all[name].Environment != "" && rank <= len(all); name = all[name].Environment {
		rank++
	}
	return rank
}

// checkPromotions refuses an environment that would wait for ever.
func (v value) checkPromotions() {
	all := v.promotions()
	v.each(func(key, _ value) {
		before := all[key.node.Value].Environment
		_, isDeclared := all[before]
		switch {
		case before == "":
		case !isDeclared:
			key.fail("comes after "+quote(before)+", which is no environment",
				cmp.Or(DidYouMean(before, slices.Sorted(maps.Keys(all))), "declare it under environments"))
		case rankOf(all, key.node.Value) > len(all):
			key.fail("waits for environments that wait for each other", "take after from the first of them")
		}
	})
}

// notePromotions says in the settings of the chosen environment whether others come after it.
func (s *Settings) notePromotions(environments value, chosen string) {
	for _, promotion := range environments.promotions() {
		if chosen != "" && promotion.Environment == chosen {
			s.Promotes, s.LongestSoak = true, max(s.LongestSoak, promotion.Soak)
		}
	}
}

// ReadEnvironments names those of axsync.yaml, each behind the one that it comes after.
func ReadEnvironments(fsys fs.FS) (names []string, anyPromotion bool, errs []Diagnostic) {
	d := &decoder{file: ConfigFile, scope: &scope{}}
	all := d.configFields(readConfigFile(fsys)).get("environments").promotions()
	names = slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(cmp.Compare(rankOf(all, a), rankOf(all, b)), cmp.Compare(a, b))
	})
	return names, slices.ContainsFunc(names, func(name string) bool { return rankOf(all, name) > 0 }), sorted(d.errors)
}
