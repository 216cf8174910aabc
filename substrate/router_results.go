package substrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

var (
	// ErrOldRunner is the answer of a runner that does not know a request.
	ErrOldRunner = errors.New("its runner is from an earlier release and cannot serve this; a task keeps its runner for life, " +
		"so make it again under another name, or retire and delete it first")
	// ErrNotThere means that the runner has no such output or file.
	ErrNotThere = errors.New("the task has nothing to give")
)

var oldRunner = launch.Condition{
	Type: "RunnerCurrent", Status: "False", Reason: "EarlierRelease",
	Message: "its runner serves no output or files, passes on no inputs or outputs, and moves no checkout; a task keeps its runner for life",
}

// Output streams what a run wrote to AX_OUTPUT_FILE; run 0 is the current one. Access is the template's.
func (r *Router) Output(ctx context.Context, key manifest.Key, access string, run int) (io.ReadCloser, error) {
	return r.fetch(ctx, key, access, launch.OutputPath+"?run="+strconv.Itoa(run))
}

// Files streams a tar archive of a path that is relative to the durable volume.
func (r *Router) Files(ctx context.Context, key manifest.Key, access, path string) (io.ReadCloser, error) {
	return r.fetch(ctx, key, access, launch.FilesPath+"?path="+url.QueryEscape(path))
}

func (r *Router) fetch(ctx context.Context, key manifest.Key, access, path string) (io.ReadCloser, error) {
	response, err := r.askWith(ctx, http.MethodGet, key, path, http.Header{launch.AccessHeader: {access}})
	if err != nil {
		return nil, explainRefusal(err)
	}
	return response.Body, nil
}

// explainRefusal gives a runner's own refusals in its words.
func explainRefusal(err error) error {
	switch answer, _ := errors.AsType[*refusal](err); {
	case answeredWith(err, http.StatusGone):
		return notThere(answer.reason)
	// The router says 404 too, of an actor that is gone, but not in the words of Go's server.
	case answeredWith(err, http.StatusNotFound) && answer.reason == "404 page not found":
		return ErrOldRunner
	case answeredWith(err, http.StatusForbidden):
		return fmt.Errorf("the request was refused: %s", answer.reason)
	}
	return err
}

type notThere string

func (n notThere) Error() string      { return string(n) }
func (notThere) Is(target error) bool { return target == ErrNotThere }
