// Package actions reads and writes what a step of GitHub Actions shares with its runner.
package actions

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/github"
)

const (
	// SummaryLimit is a quarter of what a step may write, since one step can run several commands.
	SummaryLimit = 256 << 10
	// maxAnnotations is how many errors, and how many warnings, a step may show.
	maxAnnotations = 10
)

// Job is the step that this process runs in.
type Job struct {
	Repo, API, RunURL, Actor string
	// Pull is nil unless the event is about an open pull request.
	Pull *github.Pull
	// IsQueued says that the head of Pull is a commit of the merge queue. Whether that comes from
	// a fork is not known, so it counts as one.
	IsQueued bool

	annotated map[bool]int
}

// Detect returns nil outside GitHub Actions.
func Detect() (*Job, error) {
	if os.Getenv("GITHUB_ACTIONS") != "true" {
		return nil, nil
	}
	job := &Job{Repo: os.Getenv("GITHUB_REPOSITORY"), API: os.Getenv("GITHUB_API_URL"), Actor: os.Getenv("GITHUB_ACTOR"), annotated: map[bool]int{}}
	if server, run := os.Getenv("GITHUB_SERVER_URL"), os.Getenv("GITHUB_RUN_ID"); server != "" && run != "" {
		job.RunURL = server + "/" + job.Repo + "/actions/runs/" + run
	}
	file := os.Getenv("GITHUB_EVENT_PATH")
	if file == "" {
		return job, nil
	}
	var event struct {
		Pull   *github.Pull       `json:"pull_request"`
		Queued *github.QueueEntry `json:"merge_group"`
	}
	content, err := os.ReadFile(file)
	if err == nil && len(content) > 0 {
		err = json.Unmarshal(content, &event)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the event at GITHUB_EVENT_PATH: %w", err)
	}
	if pull := event.Pull; pull != nil && pull.Number != 0 && pull.Head.Commit != "" && pull.MergedAt == "" {
		job.Pull = pull
	}
	if entry := event.Queued; entry != nil {
		job.Pull, job.IsQueued = &github.Pull{Number: entry.Number(), Head: github.Branch{Commit: entry.Commit}, Base: github.Branch{Commit: entry.Base}}, true
	}
	return job, nil
}

// Annotation is a note on a line of a file, or on the job if File is empty.
type Annotation struct {
	IsError        bool
	File           string
	Line, Column   int
	Title, Message string
}

var (
	// The runner also obeys "##[", anywhere in a line.
	messageText  = strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", "##[", "## [")
	propertyText = strings.NewReplacer(":", "%3A", ",", "%2C")
)

// Annotate writes a workflow command, unless the step has all that it may show.
func (j *Job) Annotate(out io.Writer, note Annotation) {
	j.annotated[note.IsError]++
	if j.annotated[note.IsError] > maxAnnotations {
		return
	}
	property := func(text string) string { return propertyText.Replace(messageText.Replace(text)) }
	level, place := "warning", ""
	if note.IsError {
		level = "error"
	}
	if note.File != "" {
		place = fmt.Sprintf("file=%s,line=%d,col=%d,", property(note.File), max(note.Line, 1), max(note.Column, 1))
	}
	fmt.Fprintf(out, "::%s %stitle=%s::%s\n", level, place, property("axsync "+note.Title), messageText.Replace(note.Message))
}

// Summarize adds Markdown to the step's summary.
func (*Job) Summarize(markdown string) error { return appendTo("GITHUB_STEP_SUMMARY", markdown+"\n") }

// SetOutput gives later steps a value, which must be one line.
func (*Job) SetOutput(name, value string) error {
	return appendTo("GITHUB_OUTPUT", name+"="+value+"\n")
}

func appendTo(variable, text string) error {
	name := os.Getenv(variable)
	if name == "" {
		return nil
	}
	file, err := os.OpenFile(name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("writing to %s: %w", variable, err)
	}
	return nil
}
