package manifest

// claim is what an entry expects of at least one Gateway or task, with the diagnostic for when none meets it.
type claim struct{ Diagnostic }

// claims knows which claims are unmet, without a pass over all of them.
type claims struct {
	made, unmet set[*claim]
	// meeting counts the objects that meet each claim, made or withdrawn.
	meeting map[*claim]int
}

func newClaims() claims {
	return claims{made: set[*claim]{}, unmet: set[*claim]{}, meeting: map[*claim]int{}}
}

func (c claims) make(list []*claim) {
	for _, one := range list {
		c.made.add(one)
	}
	c.count(list, 0)
}

func (c claims) withdraw(list []*claim) {
	for _, one := range list {
		delete(c.made, one)
		delete(c.unmet, one)
	}
}

// count notes that one more object, or one less, meets the claims.
func (c claims) count(list []*claim, change int) {
	for _, one := range list {
		c.meeting[one] += change
		delete(c.unmet, one)
		if c.meeting[one] > 0 {
			continue
		}
		delete(c.meeting, one)
		if c.made.has(one) {
			c.unmet.add(one)
		}
	}
}

// findings reports the unmet claims. Of a part of a fleet, none is an error.
func (c claims) findings(isPart bool) findings {
	var found findings
	for one := range c.unmet {
		diagnostic := one.Diagnostic
		if isPart {
			diagnostic.Severity = SeverityWarning
		}
		found.add(diagnostic)
	}
	return found
}
