package manifest

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
)

func TestSlotsAroundAChangeOfTheClocks(t *testing.T) {
	for _, c := range []struct{ schedule, zone, after, want string }{
		{"30 2 * * *", "Europe/Berlin", "2030-03-30 00:00", "03-30 01:30, 03-31 01:00, 04-01 00:30"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-26 00:00", "10-26 00:30, 10-27 00:30, 10-28 01:30"},
		{"30 2 * * *", "Europe/Berlin", "2030-10-27 01:10", "10-28 01:30, 10-29 01:30, 10-30 01:30"},
		{"0 2,3 * * *", "Europe/Berlin", "2030-03-31 00:00", "03-31 01:00, 04-01 00:00, 04-01 01:00"},
		{"0 * * * *", "Europe/Berlin", "2030-10-26 23:30", "10-27 00:00, 10-27 01:00, 10-27 02:00"},
		{"0 * * * *", "Europe/Berlin", "2030-03-30 23:30", "03-31 00:00, 03-31 01:00, 03-31 02:00"},
		{"@daily", "America/Havana", "2030-03-09 00:00", "03-09 05:00, 03-10 05:00, 03-11 04:00"},
		{"0 * * * 0", "America/Havana", "2030-03-08 00:00", "03-10 05:00, 03-10 06:00, 03-10 07:00"},
		{"@every 90m", "", "2030-01-01 00:10", "01-01 01:30, 01-01 03:00, 01-01 04:30"},
	} {
		schedule, err := parseSchedule(c.schedule, c.zone)
		testbed.Check(t, err)
		slot, err := time.Parse("2006-01-02 15:04", c.after)
		testbed.Check(t, err)
		var slots []string
		for range 3 {
			slot = schedule.Next(slot)
			slots = append(slots, slot.Format("01-02 15:04"))
		}
		if got := strings.Join(slots, ", "); got != c.want {
			t.Errorf("%s in %s after %s: %s, want %s", c.schedule, c.zone, c.after, got, c.want)
		}
	}
}

func TestTheLatestSlotIsTheLastOfThoseInTurn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range []string{"30 2 * * *", "*/20 * * * *", "15 1-3 * * 0", "@every 7h"} {
		schedule, err := parseSchedule(text, "Australia/Lord_Howe")
		testbed.Check(t, err)
		for range 100 {
			after := time.Date(2030, time.April, 4, 0, 0, random.IntN(3*86400), 0, time.UTC)
			until := after.Add(time.Duration(random.IntN(3000)) * time.Minute)
			var want time.Time
			for slot := schedule.Next(after); !slot.After(until); slot = schedule.Next(slot) {
				want = slot
			}
			if got := schedule.Latest(after, until); !got.Equal(want) {
				t.Fatalf("%s from %s to %s: %s, want %s", text, after, until, got, want)
			}
		}
	}
}

func TestSchedulesInWords(t *testing.T) {
	for text, want := range map[string]string{
		"0 3 * * *":          "at 03:00 every day (UTC)",
		"30 6,18 * * 1-5":    "at 06:30 and 18:30 on Monday to Friday (UTC)",
		"*/15 9-17 * * *":    "every 15 minutes in the hours 9 to 17 every day (UTC)",
		"@hourly":            "at minute 0 of every hour (UTC)",
		"* * * * *":          "every minute (UTC)",
		"0 0 1,15 jan-mar 0": "at 00:00 on day 1 and 15 of the month and also on Sunday in January to March (UTC)",
		"@every 1h30m":       "every 1h30m",
	} {
		schedule, err := parseSchedule(text, "")
		testbed.Check(t, err)
		testbed.Equal(t, schedule.String(), want)
	}
}

func TestWhatIsNoSchedule(t *testing.T) {
	for _, text := range []string{"0 3 * *", "0 0 3 * * *", "61 * * * *", "0 0 30 2 *", "TZ=UTC", "CRON_TZ=UTC 0 3 * * *", "@every 0s", "@every -1h", "@every 1.5s", "@nightly", ", * * * *"} {
		if _, err := parseSchedule(text, ""); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
