package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func TestUsage(t *testing.T) {
	runScripts(t, "testdata/usage", map[string]scriptCommand{
		"need-programs": needPrograms,
		// start-outside serves a model whose replies cost 1,000 tokens, and a collector that writes to the file "spans".
		"start-outside": func(ts *testscript.TestScript, _ bool, _ []string) {
			serveOutside(ts, map[string]http.Handler{"api.openai.com": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				fmt.Fprintln(w, `{"model":"small-1","usage":{"prompt_tokens":900,"prompt_tokens_details":{"cached_tokens":600},"completion_tokens":100}}`)
			})})
			spans := ts.MkAbs("spans")
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var export collector.ExportTraceServiceRequest
				body, _ := io.ReadAll(r.Body)
				if proto.Unmarshal(body, &export) != nil || os.WriteFile(spans, []byte(export.String()), 0o644) != nil {
					w.WriteHeader(http.StatusBadRequest)
				}
			}))
			ts.Defer(server.Close)
			ts.Setenv("COLLECTOR", server.URL)
		},
	})
}
