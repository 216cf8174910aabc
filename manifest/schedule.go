package manifest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/robfig/cron/v3"

	"github.com/axsync/axsync/launch"
)

const (
	maxRetries = 100
	// noSchedule undoes the schedule of an earlier entry.
	noSchedule = "none"
	everyHour  = 1<<24 - 1
)

// Schedule is a cron expression in a time zone.
type Schedule struct {
	// Either every or fields is set.
	every  time.Duration
	fields *cron.SpecSchedule
	zone   *time.Location
}

// schedules spares each plan the reading of zone files. New fails only for a size below one.
var schedules, _ = lru.New[[2]string, *Schedule](1 << 14)

// ScheduleOf is nil for a task that has none, or one that this release cannot read.
func ScheduleOf(rules launch.RunRules) *Schedule {
	if rules.Schedule == "" {
		return nil
	}
	key := [2]string{rules.Schedule, rules.TimeZone}
	schedule, isKnown := schedules.Get(key)
	if !isKnown {
		schedule, _ = parseSchedule(rules.Schedule, rules.TimeZone)
		schedules.Add(key, schedule)
	}
	return schedule
}

func parseSchedule(text, zoneName string) (*Schedule, error) {
	if strings.Contains(text, "TZ=") {
		return nil, errors.New("its zone belongs in timeZone")
	}
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		return nil, err
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return nil, err
	}
	schedule := &Schedule{zone: zone}
	switch parsed := parsed.(type) {
	case cron.ConstantDelaySchedule:
		// The library would round anything less, and a negative time too, up to a second.
		if given, _ := time.ParseDuration(strings.TrimPrefix(text, "@every ")); given != parsed.Delay {
			return nil, errors.New("@every takes whole seconds, and at least one")
		}
		schedule.every = parsed.Delay
	case *cron.SpecSchedule:
		// The library takes a lone comma for an empty list, and then searches minute by minute.
		if parsed.Minute == 0 || parsed.Hour == 0 || parsed.Dom == 0 || parsed.Month == 0 || parsed.Dow == 0 {
			return nil, errors.New("a field is empty")
		}
		schedule.fields = parsed
	}
	if schedule.fields != nil && schedule.fields.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("no such day exists")
	}
	return schedule, nil
}

// Next returns, in UTC, the first slot after a moment, or the zero time if five years have none.
//
// A schedule that names hours goes by the wall clock: a time that comes twice counts the first
// time, and one that is skipped counts at the skip. Any other goes by the time that passes.
func (s *Schedule) Next(after time.Time) time.Time {
	if s.fields == nil {
		seconds := int64(s.every / time.Second)
		return time.Unix((after.Unix()/seconds+1)*seconds, 0).UTC()
	}
	after = after.In(s.zone)
	_, offset := after.Zone()
	if s.fields.Hour&everyHour == everyHour {
		return s.nextInEveryHour(after, offset)
	}
	wall := after.UTC().Add(time.Duration(offset) * time.Second)
	for {
		wall = s.fields.Next(wall)
		if wall.IsZero() {
			return wall
		}
		if slot := WallTime(wall, s.zone, false); slot.After(after) {
			return slot
		}
	}
}

// nextInEveryHour searches one offset of the zone at a time, since the library loses its way
// where a zone skips midnight.
func (s *Schedule) nextInEveryHour(after time.Time, offset int) time.Time {
	_, end := after.ZoneBounds()
	for {
		slot := s.fields.Next(after.In(time.FixedZone("", offset)))
		if slot.IsZero() || end.IsZero() || slot.Before(end) {
			return slot.UTC()
		}
		after = end.Add(-time.Second)
		_, offset = end.Zone()
		_, end = end.ZoneBounds()
	}
}

// Latest returns the last slot in (after, until], or the zero time. Its cost does not follow the number of slots.
func (s *Schedule) Latest(after, until time.Time) time.Time {
	var latest time.Time
	for low, high := after.Unix(), until.Unix(); low < high; {
		middle := low + (high-low)/2
		if slot := s.Next(time.Unix(middle, 0)); slot.IsZero() || slot.After(until) {
			high = middle
		} else {
			latest, low = slot, slot.Unix()
		}
	}
	return latest
}

// Local shows a slot as the schedule's clocks do.
func (s *Schedule) Local(slot time.Time) string {
	if s.every%time.Minute != 0 {
		return slot.In(s.zone).Format("Mon 2006-01-02 15:04:05 MST")
	}
	return slot.In(s.zone).Format("Mon 2006-01-02 15:04 MST")
}

func (v value) schedule() string {
	text := strings.Join(strings.Fields(v.word()), " ")
	if text == noSchedule || text == "" {
		return ""
	}
	if _, err := parseSchedule(text, ""); err != nil {
		v.fail(fmt.Sprintf("is not a schedule: %.200s", err), `write minute, hour, day, month and weekday (0 is Sunday), as in "0 3 * * *", or "@every 90m"`)
		return ""
	}
	return text
}

func (v value) zoneName() string { return unless(v.timeZone().String(), "UTC") }

func (v value) overlap() launch.Overlap {
	return unless(launch.Overlap(v.oneOf(string(launch.Skip), string(launch.Queue), string(launch.Replace))), launch.Skip)
}

func (v value) retries() int { return v.integer(0, maxRetries) }

func (v value) isFresh() bool { return v.oneOf("keep", "fresh") == "fresh" }

// unless leaves a default out, so that writing it is no change.
func unless[T ~string](given, fallback T) T {
	if given == fallback {
		return ""
	}
	return given
}
