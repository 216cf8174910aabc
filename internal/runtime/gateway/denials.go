package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/axsync/axsync/egress"
)

const (
	// maxDenials is for each actor. The one seen longest ago gives way.
	maxDenials    = 100
	saveInterval  = 5 * time.Second
	recordVersion = 1
	recordSuffix  = ".json"
)

// Denial counts the refusals of one kind that a task met.
type Denial struct {
	Atespace string `json:"atespace"`
	Task     string `json:"task"`
	// Host came from the task. Anything but printable ASCII in it is escaped.
	Host string `json:"host"`
	// Port is 0 when the task got no further than DNS.
	Port    int       `json:"port,omitempty"`
	TLS     bool      `json:"tls,omitempty"`
	Reason  Reason    `json:"reason"`
	Message string    `json:"message"`
	Count   int64     `json:"count"`
	Last    time.Time `json:"last"`
	// Lacks is the request rule that would allow it, if one would.
	Lacks *egress.Permit `json:"lacks,omitempty"`
	Advice
}

func (d Denial) target() target { return target{d.Host, d.Port, d.TLS} }

// Target is the host, with the port if that is known.
func (d Denial) Target() string {
	if d.Port == 0 {
		return d.Host
	}
	return d.target().address()
}

func (a *actor) noteDenial(t target, refused *refusal) {
	quoted := strconv.QuoteToASCII(t.host[:min(len(t.host), maxNameBytes)])
	t.host = quoted[1 : len(quoted)-1]
	message := refused.Error()
	a.mu.Lock()
	defer a.mu.Unlock()
	denial := Denial{
		Atespace: a.atespace, Task: a.name, Host: t.host, Port: t.port, TLS: t.tls,
		Reason: refused.reason, Message: message, Count: 1, Last: time.Now().UTC(), Advice: Advice{Fix: refused.fix},
	}
	if refused.byRules != nil && refused.byRules.Lacks != nil {
		denial.Lacks = writable(*refused.byRules.Lacks)
	}
	if i := slices.IndexFunc(a.denials, func(d Denial) bool { return d.target() == t && d.Message == message }); i >= 0 {
		denial.Count += a.denials[i].Count
		a.denials = slices.Delete(a.denials, i, i+1)
	} else if len(a.denials) >= maxDenials {
		a.denials = slices.Delete(a.denials, 0, 1)
	}
	a.denials, a.unsaved = append(a.denials, denial), true
}

// record is the file of one actor's denials.
type record struct {
	Version int      `json:"version"`
	Denials []Denial `json:"denials"`
}

func (g *Gateway) recordPath(uid string) string { return filepath.Join(g.DenialsDir, uid+recordSuffix) }

func (g *Gateway) keepSaving(ctx context.Context) {
	for tick := time.Tick(saveInterval); ; {
		select {
		case <-tick:
			g.SaveDenials()
		case <-ctx.Done():
			return
		}
	}
}

// SaveDenials brings what ReadDenials returns up to date. A failure is only logged, since no
// task should stop for it.
func (g *Gateway) SaveDenials() {
	g.saving.Lock()
	defer g.saving.Unlock()
	for _, a := range g.allActors() {
		if denials := a.takeUnsaved(); denials != nil {
			if err := g.write(a.uid, denials); err != nil {
				g.Logger.Warn("could not save a task's denials", "err", err)
			}
		}
	}
}

func (a *actor) takeUnsaved() []Denial {
	a.mu.Lock()
	if !a.unsaved {
		a.mu.Unlock()
		return nil
	}
	denials, policy := slices.Clone(a.denials), a.policy
	a.unsaved = false
	a.mu.Unlock()
	for i, denial := range denials {
		denials[i].Advice = advise(denial, policy)
	}
	return denials
}

func (g *Gateway) write(uid string, denials []Denial) error {
	content, err := json.Marshal(record{recordVersion, denials})
	if err := cmp.Or(err, os.MkdirAll(g.DenialsDir, 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(g.recordPath(uid), content, 0o600, renameio.WithTempDir(g.DenialsDir))
}

// Forget drops the policy and the denials of an actor that is deleted.
func (g *Gateway) Forget(uid string) error {
	g.saving.Lock()
	defer g.saving.Unlock()
	g.mu.Lock()
	delete(g.actors, uid)
	g.mu.Unlock()
	return os.RemoveAll(g.recordPath(uid))
}

func (g *Gateway) restoreDenials() {
	records, err := readRecords(g.DenialsDir)
	if err != nil {
		g.Logger.Warn("could not read earlier denials", "err", err)
	}
	for uid, denials := range records {
		g.actor(uid).denials = denials
	}
}

// readRecords returns what it could read, even with an error.
func readRecords(dir string) (map[string][]Denial, error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	records := map[string][]Denial{}
	for _, file := range files {
		uid, isRecord := strings.CutSuffix(file.Name(), recordSuffix)
		if !isRecord {
			continue
		}
		var stored record
		path := filepath.Join(dir, file.Name())
		switch content, readErr := os.ReadFile(path); {
		case errors.Is(readErr, fs.ErrNotExist): // its actor was deleted just now
		case readErr != nil:
			err = errors.Join(err, readErr)
		case json.Unmarshal(content, &stored) != nil || stored.Version != recordVersion:
			err = errors.Join(err, fmt.Errorf("%s is damaged, or a newer axsync wrote it; it is safe to remove", path))
		default:
			records[uid] = stored.Denials
		}
	}
	return records, err
}

// ReadDenials lists the saved denials by task, the latest first.
func ReadDenials(dir string) ([]Denial, error) {
	records, err := readRecords(dir)
	var all []Denial
	for _, denials := range records {
		all = append(all, denials...)
	}
	slices.SortFunc(all, func(a, b Denial) int {
		return cmp.Or(cmp.Compare(a.Atespace, b.Atespace), cmp.Compare(a.Task, b.Task), b.Last.Compare(a.Last))
	})
	return all, err
}
