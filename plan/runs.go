package plan

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

// noteRuns keeps when a task is to run again, and the round that it leads its dependents into.
func (b *builder) noteRuns(task *diff.Task, move *lifecycle.Move) {
	if task.Actor == nil && move == nil {
		return
	}
	recorded, holds := task.Baseline, task.Baseline.Holds
	if move != nil && move.Record != nil {
		recorded, holds = move.Record, move.Holds
	} else if task.Actor != nil {
		holds = task.Actor.Holds
	}
	if alarm := lifecycle.AlarmOf(recorded, holds, b.Now); !alarm.At.IsZero() {
		b.plan.Alarms[task.Key] = alarm
	}
	if round := lifecycle.RoundOf(recorded); !round.At.IsZero() {
		b.plan.Rounds[task.Key] = round
	}
}

func (b *builder) explainRuns() {
	isScheduled := func(task *diff.Task) bool { return task.Desired != nil && task.Desired.Schedule != "" }
	if b.Unfollowed && slices.ContainsFunc(b.Tasks, isScheduled) {
		b.plan.Notes = append(b.plan.Notes, "No loop follows this fleet, so no schedule runs. Start one with `axsync run`.")
	}
}

// runFields lists how the rules for a task's runs change.
func runFields(before, after launch.RunRules, now time.Time) (fields []diff.Field) {
	if before == after {
		return nil
	}
	add := func(path string, text func(launch.RunRules) string) {
		fields = diff.Append(fields, path, text(before), text(after))
	}
	add("schedule", func(rules launch.RunRules) string {
		if schedule := manifest.ScheduleOf(rules); schedule != nil {
			return schedule.String()
		}
		return ""
	})
	if schedule := manifest.ScheduleOf(after); schedule != nil && len(fields) > 0 {
		fields[0].Note = "next " + schedule.Local(schedule.Next(now))
	}
	add("overlap", func(rules launch.RunRules) string { return string(rules.Overlap) })
	add("retries", func(rules launch.RunRules) string { return textIf(rules.Retries > 0, strconv.Itoa(rules.Retries)) })
	add("retryDelay", func(rules launch.RunRules) string {
		return textIf(rules.RetryDelay > 0, durationText(rules.RetryDelay))
	})
	add("workspace", func(rules launch.RunRules) string {
		return textIf(rules.FreshWorkspace, "fresh: /workspace is emptied before each scheduled run")
	})
	if len(fields) == 0 {
		add("schedule", func(rules launch.RunRules) string { return rules.Schedule + " in " + cmp.Or(rules.TimeZone, "UTC") })
	}
	return fields
}

func textIf(isSet bool, text string) string {
	if !isSet {
		return ""
	}
	return text
}
