package page

import (
	"fmt"
	"math"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

const appliesPerTask = 20

type taskBody struct {
	Key manifest.Key
	// Task is nil for one that was deleted, and so is Detail, which may also be unreadable.
	Task      *view.Task
	Detail    *view.Detail
	DetailErr error
	Status    lifecycle.Status
	Rules     []ruleRow
	// Pending leads from the live policy to Git's.
	Pending state.AppliedChange
	// Launch is Git's, with no env value.
	Launch                     []diff.Field
	Place, PlaceLink, Schedule string
	NextKind                   string

	Activity    *view.Activity
	ActivityErr error
	Requests    []substrate.Request
	Budgets     []budget
	History     history
}

// budget is how much of a limit on tokens is spent.
type budget struct {
	Period       string
	Spent, Limit int64
}

func (s *screen) task() {
	key := taskKey(s.Query.Get("name"))
	body := &taskBody{Key: key, Task: s.Snapshot.Find(key)}
	if egress.IsLabel(key.Atespace) && egress.IsLabel(key.Name) {
		body.History = s.recent(view.Search{Task: key.Name, Atespace: key.Atespace}, appliesPerTask)
	}
	if body.Task == nil && s.refuseUnfound(body.History, "No such task") {
		return
	}
	if body.Task != nil {
		s.addDetail(body)
		s.addWanted(body)
	}
	s.addActivity(body)
	s.Title, s.Body = nameOf(key), body
}

func (s *screen) addDetail(body *taskBody) {
	body.Status = body.Task.Status
	if schedule := manifest.ScheduleOf(body.Task.Record.Task.Series.RunRules); schedule != nil {
		body.Schedule = schedule.String()
	}
	detail, err := s.config.View.Detail(body.Task, freshness)
	if err != nil {
		body.DetailErr = err
		return
	}
	body.Detail, body.Status, body.Rules = detail, detail.Status, ruleRows(detail.Egress, nil, math.MaxInt)
	if !detail.Next.At.IsZero() {
		body.NextKind = strings.ToLower(string(detail.Next.Event.Kind()))
	}
}

func (s *screen) addWanted(body *taskBody) {
	wanted := body.Task.Wanted
	if wanted.Task == nil {
		body.Place = body.Task.Record.File
		return
	}
	file := path.Join(s.Root, wanted.File)
	body.Launch, body.Place = diff.FieldsOf(wanted.Launch), fmt.Sprintf("%s:%d", file, wanted.Line)
	if link := s.OnGitHub("blob", wanted.Commit, file); link != "" {
		body.PlaceLink = fmt.Sprintf("%s#L%d", link, wanted.Line)
	}
	if body.Detail != nil {
		change := egress.Compare(body.Detail.Egress, wanted.Egress)
		body.Pending = state.AppliedChange{
			Granted: change.Added, Revoked: change.Removed, Weakened: change.Weakened, Strengthened: change.Strengthened,
			CredentialsGranted: change.CredentialsAdded, CredentialsRevoked: change.CredentialsRemoved,
		}
	}
}

func (s *screen) addActivity(body *taskBody) {
	activity, err := s.config.View.Activity(body.Key, freshness)
	if err != nil {
		body.ActivityErr = err
		return
	}
	body.Activity, body.Requests = activity, slices.Clone(activity.Requests)
	if !s.HasToken {
		// A path can be a secret, as a webhook's is.
		for i := range body.Requests {
			body.Requests[i].Path, body.Requests[i].Actions = "", nil
		}
	}
	if body.Detail == nil {
		return
	}
	meter, runs := body.Detail.Egress.Meter(), body.Detail.Runs
	if meter.TokensPerRun > 0 && len(runs) > 0 {
		body.Budgets = append(body.Budgets, budget{"Run " + strconv.Itoa(runs[0].Number), tokensOf(runs[0].Usage), meter.TokensPerRun})
	}
	if meter.TokensPerDay > 0 {
		body.Budgets = append(body.Budgets, budget{"Today", activity.Days[len(activity.Days)-1].Tokens.Total, meter.TokensPerDay})
	}
}

func (s *screen) log() {
	task := s.Snapshot.Find(taskKey(s.Query.Get("name")))
	switch {
	case !s.HasToken:
		s.refuse(http.StatusForbidden, "Logs need a token", "An agent's log and output may hold secrets. Set AXSYNC_WEB_TOKEN, or use the commands axsync logs and axsync output.")
		return
	case task == nil:
		s.refuse(http.StatusNotFound, "No such task", "")
		return
	}
	run, _ := strconv.ParseUint(s.Query.Get("run"), 10, 31) // None, or no number, is all runs.
	output, err := s.config.View.Output(task, int(run), freshness)
	s.Title, s.Body = "Log of "+nameOf(task.Key), struct {
		Key    manifest.Key
		Run    uint64
		Output *view.Output
		Err    error
		Lines  int
	}{task.Key, run, output, err, view.LogLines}
}
