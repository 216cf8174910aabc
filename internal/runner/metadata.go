package runner

import (
	"io"
	"net/http"
	"strings"

	"github.com/axsync/axsync/launch"
)

// metadataHandler shows env values, so only the task itself may reach it.
func metadataHandler(assignment launch.Assignment) *http.ServeMux {
	const prefix = "GET /metadata/v1alpha1/ax/"
	mux := http.NewServeMux()
	mux.HandleFunc(prefix+"task", func(w http.ResponseWriter, _ *http.Request) { serveYAML(w, assignment.TaskYAML()) })
	mux.HandleFunc(prefix+"workspaces", func(w http.ResponseWriter, _ *http.Request) { serveYAML(w, assignment.WorkspaceYAML()...) })
	mux.HandleFunc(prefix+"workspace", func(w http.ResponseWriter, _ *http.Request) {
		if len(assignment.Spec.Workspaces) == 0 {
			http.Error(w, "the task has no Workspace", http.StatusNotFound)
			return
		}
		serveYAML(w, assignment.WorkspaceYAML()[0])
	})
	return mux
}

func serveYAML(w http.ResponseWriter, documents ...string) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(w, strings.Join(documents, launch.DocumentSeparator))
}
