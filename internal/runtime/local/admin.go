package local

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runtime/control"
	"github.com/axsync/axsync/internal/runtime/gateway"
)

// The admin socket's paths. Each answers with a Status; only statusPath counts actors.
const (
	helloPath  = "/v1/hello"
	statusPath = "/v1/status"
	// settingsPath takes gateway.Settings.
	settingsPath = "/v1/settings"
	denialsPath  = "/v1/save-denials"
	downPath     = "/v1/down"
	unpausePath  = "/v1/unpause"
	// staysPath answers only while the runtime is paused.
	staysPath = "/v1/stays"
	// mishapPath takes a control.Mishap.
	mishapPath = "/v1/mishap"

	pollInterval = 5 * time.Millisecond
)

// Status describes a home's runtime. When none runs, it is the zero value.
type Status struct {
	Running  bool             `json:"running"`
	PID      int              `json:"pid,omitempty"`
	Sandbox  string           `json:"sandbox,omitempty"`
	Settings gateway.Settings `json:"settings,omitzero"`
	// Version is empty for a runtime that does not tell it.
	Version string `json:"version,omitempty"`
	// Unenforced says which CPU and memory limits the kernel does not enforce.
	Unenforced string `json:"unenforced,omitempty"`
	// Paused says that the actors that count as running have not been brought back yet.
	Paused bool `json:"paused,omitempty"`
	// Actors counts by state, such as "RUNNING" or "SUSPENDED".
	Actors map[string]int `json:"actors,omitempty"`
}

func newAdmin(server *control.Server, way *keptGateway, options Options, down func()) *http.Server {
	reply := func(w http.ResponseWriter, actors map[string]int) {
		_ = json.NewEncoder(w).Encode(Status{
			Running: true, PID: os.Getpid(),
			Version: options.Version, Sandbox: options.Sandbox, Unenforced: server.Unenforced(),
			Settings: way.current(), Paused: server.IsPaused(), Actors: actors,
		})
		_ = http.NewResponseController(w).Flush()
	}
	mux := http.NewServeMux()
	mux.HandleFunc(helloPath, func(w http.ResponseWriter, _ *http.Request) { reply(w, nil) })
	mux.HandleFunc(statusPath, func(w http.ResponseWriter, _ *http.Request) {
		actors := map[string]int{}
		for state, count := range server.CountActors() {
			actors[control.StateName(state)] = count
		}
		reply(w, actors)
	})
	mux.HandleFunc(settingsPath, func(w http.ResponseWriter, r *http.Request) {
		var given gateway.Settings
		err := json.NewDecoder(r.Body).Decode(&given)
		if err == nil {
			err = way.change(given)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		reply(w, nil)
	})
	mux.HandleFunc(denialsPath, func(w http.ResponseWriter, _ *http.Request) {
		way.SaveDenials()
		reply(w, nil)
	})
	mux.HandleFunc(unpausePath, func(w http.ResponseWriter, _ *http.Request) {
		server.Unpause()
		reply(w, nil)
	})
	mux.HandleFunc(staysPath, func(w http.ResponseWriter, r *http.Request) {
		if !server.IsPaused() {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		reply(w, nil)
	})
	mux.HandleFunc(mishapPath, func(w http.ResponseWriter, r *http.Request) {
		mishap, _ := io.ReadAll(r.Body)
		if err := server.Suffer(control.Mishap(mishap)); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		reply(w, nil)
	})
	mux.HandleFunc(downPath, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, nil)
		down()
	})
	return &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
}

func (h Home) call(ctx context.Context, path string) (Status, error) { return h.post(ctx, path, nil) }

func (h Home) post(ctx context.Context, path string, body []byte) (status Status, err error) {
	transport := &http.Transport{
		DisableKeepAlives:     true,
		ResponseHeaderTimeout: 10 * time.Second,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", h.adminSocket())
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://runtime"+path, bytes.NewReader(body))
	if err != nil {
		return status, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(response.Body)
		return status, errors.New(strings.TrimSpace(string(cause)))
	}
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

// settleTimeout bounds the wait for a runtime to finish starting or stopping.
const settleTimeout = 2 * time.Minute

// ask calls the runtime, and waits out one that is starting or stopping.
func (h Home) ask(ctx context.Context, path string) (status Status, err error) {
	if _, err := os.Stat(h.runtimeLock().Path()); errors.Is(err, fs.ErrNotExist) {
		return Status{}, nil
	}
	err = poll(ctx, settleTimeout, func() (bool, error) {
		var unanswered error
		if status, unanswered = h.call(ctx, path); unanswered == nil {
			return true, nil
		}
		served, err := h.isServed()
		return !served, err
	})
	if err != nil {
		return Status{}, fmt.Errorf("waiting for the runtime in %s to answer: %w", h, err)
	}
	return status, nil
}

func poll(ctx context.Context, timeout time.Duration, check func() (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		if err := parallel.Pause(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// Inspect describes the home's runtime. It starts nothing.
func Inspect(ctx context.Context, home Home) (Status, error) { return home.ask(ctx, statusPath) }

// Unpause lets a paused runtime bring its tasks back, and does not wait for their boots.
func Unpause(ctx context.Context, home Home) error {
	status, err := home.ask(ctx, helloPath)
	if err != nil || !status.Paused {
		return err
	}
	_, err = home.ask(ctx, unpausePath)
	return err
}

// AwaitEnd waits for as long as a runtime serves the home and is not paused. One of the first
// release makes it return at once.
func AwaitEnd(ctx context.Context, home Home) { _, _ = home.call(ctx, staysPath) }

// Down stops the home's runtime, if one runs, and returns once it and its tasks are gone.
func Down(ctx context.Context, home Home) error {
	if err := home.checkUnfollowed(); err != nil {
		return err
	}
	status, err := home.ask(ctx, downPath)
	if err != nil || !status.Running {
		return err
	}
	err = poll(ctx, settleTimeout, func() (bool, error) {
		served, err := home.isServed()
		if !served || err != nil {
			return true, err
		}
		// Another command may already have started the next runtime.
		next, _ := home.call(ctx, helloPath)
		return next.Running && next.PID != status.PID, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the runtime, process %d, to stop: %w", status.PID, err)
	}
	// The wait is short because a program that calls Serve itself may go on to other work.
	_ = poll(ctx, 2*time.Second, func() (bool, error) { return status.PID == os.Getpid() || hasExited(status.PID), nil })
	return nil
}

// hasExited counts a zombie, which stays for good in a container whose first process does not reap.
func hasExited(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return strings.Contains(string(stat), ") Z ") || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
}
