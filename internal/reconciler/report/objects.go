package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// Object is a recorded object as `get` and `describe` show it.
type Object struct {
	Kind     manifest.Kind `json:"kind"`
	Metadata Metadata      `json:"metadata"`
	// Task and Status are for tasks, and Summary for the other kinds.
	Task    *TaskSpec         `json:"spec,omitempty"`
	Status  *lifecycle.Status `json:"status,omitempty"`
	Summary *state.Shared     `json:"summary,omitempty"`
}

// Metadata says which object it is and where it came from.
type Metadata struct {
	Atespace string      `json:"atespace"`
	Name     string      `json:"name"`
	Fleet    state.Owner `json:"fleet"`
	UID      string      `json:"uid,omitempty"`
	File     string      `json:"file,omitempty"`
	Commit   string      `json:"commit,omitempty"`
	Created  time.Time   `json:"creationTimestamp"`
}

// TaskSpec is what runs. Launch and Egress are read from Substrate, for a single task only.
type TaskSpec struct {
	Image    string          `json:"image,omitempty"`
	Gateway  string          `json:"gateway,omitempty"`
	Template string          `json:"template,omitempty"`
	Run      launch.Occasion `json:"run,omitzero"`
	Schedule string          `json:"schedule,omitempty"`
	Launch   []diff.Field    `json:"launch,omitempty"`
	Egress   egress.Policy   `json:"egress,omitempty"`
}

func (t *TaskSpec) runText() string {
	run := t.Run.Known()
	return fmt.Sprintf("%d, by %s; see `axsync runs` and `axsync output`", run.Number, run.Cause)
}

// NewObject shows a record. Sighting counts only for a task.
func NewObject(owner state.Owner, record *state.Record, sighting lifecycle.Sighting) Object {
	object := Object{Kind: record.Kind, Summary: record.Shared, Metadata: Metadata{
		Atespace: record.Atespace, Name: record.Name, Fleet: owner, File: record.File, Commit: record.Commit, Created: record.Created,
	}}
	if task := record.Task; task != nil {
		object.Metadata.UID, object.Status = task.UID, new(sighting.Status(*task))
		object.Task = &TaskSpec{Gateway: task.Gateway, Template: task.Template, Run: task.Occasion}
		if schedule := manifest.ScheduleOf(task.Series.RunRules); schedule != nil {
			object.Task.Schedule = schedule.String()
		}
		if task.Image != "" {
			object.Task.Image = task.Pinned
		}
	}
	return object
}

const none = "<none>"

// columns gives the object's own headings and cells.
func (o Object) columns() (headings, cells []string) {
	switch o.Kind {
	case manifest.KindTask:
		exit := "-"
		if o.Status.ExitCode != nil {
			exit = strconv.Itoa(*o.Status.ExitCode)
		}
		return []string{"PHASE", "REASON", "EXIT", "GATEWAY"}, []string{string(o.Status.Phase), o.Status.Ready().Reason, exit, cmp.Or(o.Task.Gateway, none)}
	case manifest.KindWorkspace:
		count := func(list []string) string { return strconv.Itoa(len(list)) }
		return []string{"GIT-REPOS", "FILES", "MCP-SERVERS"}, []string{count(o.Summary.Repos), count(o.Summary.Files), count(o.Summary.MCPServers)}
	case manifest.KindGateway:
		const maxHosts = 3
		hosts := o.Summary.Egress.Targets()
		if len(hosts) > maxHosts {
			hosts = append(hosts[:maxHosts], fmt.Sprintf("+%d more", len(hosts)-maxHosts))
		}
		return []string{"LISTENERS", "EGRESS-HOSTS"}, []string{cmp.Or(diff.ListenersText(o.Summary.Listeners), none), cmp.Or(strings.Join(hosts, ","), none)}
	}
	return []string{"PROVIDER", "MODEL"}, []string{o.Summary.Provider, o.Summary.Model}
}

// Objects writes a table of objects of one kind.
func (t *Terminal) Objects(objects []Object) {
	if len(objects) == 0 {
		return
	}
	headings, _ := objects[0].columns()
	rows := [][]string{slices.Concat([]string{"NAME", "ATESPACE"}, headings, []string{"AGE", "FLEET"})}
	for _, object := range objects {
		_, cells := object.columns()
		metadata := object.Metadata
		rows = append(rows, slices.Concat([]string{metadata.Name, metadata.Atespace}, cells, []string{ageOf(metadata.Created), string(metadata.Fleet)}))
	}
	t.table("", rows)
}

func ageOf(since time.Time) string { return duration.ShortHumanDuration(time.Since(since)) }

// Describe writes all that is known of one object.
func (t *Terminal) Describe(object Object, history []state.Apply) {
	metadata := object.Metadata
	var rows [][]string
	add := func(label string, values ...string) {
		if value := strings.Join(values, ", "); value != "" {
			rows = append(rows, []string{label + ":", value})
		}
	}
	add("Name", metadata.Name)
	add("Atespace", metadata.Atespace)
	add("Kind", string(object.Kind))
	add("Fleet", string(metadata.Fleet))
	add("File", metadata.File)
	add("Commit", metadata.Commit)
	add("Age", ageOf(metadata.Created))
	if summary := object.Summary; summary != nil {
		add("Git", summary.Repos...)
		add("Files", summary.Files...)
		add("MCP servers", summary.MCPServers...)
		add("Listeners", diff.ListenersText(summary.Listeners))
		add("Provider", summary.Provider)
		add("Model", summary.Model)
	} else {
		add("Phase", string(object.Status.Phase))
		if code := object.Status.ExitCode; code != nil {
			add("Exit code", strconv.Itoa(*code))
		}
		add("Run", object.Task.runText())
		add("Schedule", object.Task.Schedule)
		add("Image", object.Task.Image)
		add("Gateway", cmp.Or(object.Task.Gateway, none+"; egress is implied by its manifests"))
		add("Template", object.Task.Template)
		add("Worker", object.Status.Worker)
		if usage := object.Status.Usage; usage.PromptTokens+usage.CompletionTokens > 0 {
			add("Tokens", fmt.Sprintf("%d prompt, %d completion", usage.PromptTokens, usage.CompletionTokens))
		}
	}
	t.table("", rows)

	switch object.Kind {
	case manifest.KindTask:
		t.taskDetails(object)
	case manifest.KindGateway:
		t.policy(object.Summary.Egress)
	}
	t.objectHistory(object.Key(), history)
}

func (t *Terminal) section(heading string, rows [][]string) {
	if len(rows) > 0 {
		t.line("\n%s", t.bold.Render(heading))
		t.table("  ", rows)
	}
}

func (t *Terminal) taskDetails(object Object) {
	var rows [][]string
	for _, field := range asNew(object.Task.Launch) {
		rows = append(rows, []string{field.Path, valueText(field)})
	}
	t.section("Launch", rows)
	t.policy(object.Task.Egress)
	rows = [][]string{{"TYPE", "STATUS", "REASON", "MESSAGE"}}
	for _, condition := range object.Status.Conditions {
		rows = append(rows, []string{condition.Type, condition.Status, condition.Reason, condition.Message})
	}
	t.section("Conditions", rows)
}

func (t *Terminal) policy(policy egress.Policy) {
	var rows [][]string
	for _, rule := range policy {
		var credentials []string
		for _, header := range rule.Headers {
			credentials = append(credentials, header.Name+" from "+header.Source())
		}
		rows = append(rows, []string{rule.Target(), string(rule.Protocol), strings.Join(credentials, ", ")})
		for _, right := range Rights(rule) {
			rows = append(rows, []string{"", "", right})
		}
	}
	if len(rows) == 0 {
		rows = [][]string{{"nothing may be reached"}}
	}
	t.section("Egress", rows)
}

// Key is the object's identity.
func (o Object) Key() manifest.Key {
	return manifest.Key{Kind: o.Kind, Atespace: o.Metadata.Atespace, Name: o.Metadata.Name}
}

// Event writes a task's phase on one line, with the time.
func (t *Terminal) Event(task Object) {
	ready := task.Status.Ready()
	t.line("%s  %-30s %-10s %s %s", t.faint.Render(time.Now().Format(time.TimeOnly)), task.Key().FullName(), task.Status.Phase, ready.Reason, Plain(ready.Message))
}
