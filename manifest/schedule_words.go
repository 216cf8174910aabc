package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// String gives the schedule in words, as in "at 03:00 on Monday to Friday (Europe/Berlin)".
func (s *Schedule) String() string {
	if s.fields == nil {
		return "every " + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(s.every.String())
	}
	return s.timesInWords() + s.daysInWords() + " (" + s.zone.String() + ")"
}

func (s *Schedule) timesInWords() string {
	const maxListed = 4
	minutes, hours := numbersIn(s.fields.Minute, 0, 59), numbersIn(s.fields.Hour, 0, 23)
	if len(minutes)*len(hours) <= maxListed {
		var times []string
		for _, hour := range hours {
			for _, minute := range minutes {
				times = append(times, fmt.Sprintf("%02d:%02d", hour, minute))
			}
		}
		return "at " + joinWords(times)
	}
	text := "at minute " + rangesInWords(minutes, strconv.Itoa)
	switch step := 60 / len(minutes); {
	case len(minutes) == 60:
		text = "every minute"
	case len(minutes) > 1 && step*len(minutes) == 60 && !slices.ContainsFunc(minutes, func(minute int) bool { return minute%step != 0 }):
		text = fmt.Sprintf("every %d minutes", step)
	case len(hours) == 24:
		text += " of every hour"
	}
	if len(hours) < 24 {
		text += " in the hours " + rangesInWords(hours, strconv.Itoa)
	}
	return text
}

func (s *Schedule) daysInWords() string {
	// The library sets this bit for a field that is *. Without it, a day may match either field.
	const star = 1 << 63
	days, weekdays, months := numbersIn(s.fields.Dom, 1, 31), numbersIn(s.fields.Dow, 0, 6), numbersIn(s.fields.Month, 1, 12)
	var parts []string
	if s.fields.Dom&star == 0 {
		parts = append(parts, " on day "+rangesInWords(days, strconv.Itoa)+" of the month")
	}
	if s.fields.Dow&star == 0 {
		parts = append(parts, " on "+rangesInWords(weekdays, func(day int) string { return time.Weekday(day).String() }))
	}
	text := strings.Join(parts, " and also")
	if text == "" && s.fields.Hour&everyHour != everyHour {
		text = " every day"
	}
	if len(months) < 12 {
		text += " in " + rangesInWords(months, func(month int) string { return time.Month(month).String() })
	}
	return text
}

func numbersIn(bits uint64, lowest, highest int) (numbers []int) {
	for number := lowest; number <= highest; number++ {
		if bits&(1<<number) != 0 {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func rangesInWords(numbers []int, name func(int) string) string {
	var words []string
	for len(numbers) > 0 {
		length := 1
		for length < len(numbers) && numbers[length] == numbers[0]+length {
			length++
		}
		if length < 3 {
			words, numbers = append(words, name(numbers[0])), numbers[1:]
		} else {
			words, numbers = append(words, name(numbers[0])+" to "+name(numbers[length-1])), numbers[length:]
		}
	}
	return joinWords(words)
}

func joinWords(words []string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " and " + words[last]
}
