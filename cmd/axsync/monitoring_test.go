package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"
)

func listeningAt(t *testing.T, log func() string) string {
	t.Helper()
	const address = `listening.*?:(\d+)"?}?\n`
	return "http://127.0.0.1:" + regexp.MustCompile(address).FindStringSubmatch(becomes(t, address, log))[1]
}

// fetcher gives an answer's status and body.
func fetcher(f *gitFleet, url string) func() string {
	return func() string {
		response, err := http.Get(url)
		f.check(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		f.check(err)
		return response.Status + "\n" + string(body)
	}
}

func TestMetricsFollowTheLoopAndNameNothingOfTheFleet(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	// With a webhook and no token, the page is off and the metrics are not.
	f.env = append(f.env, "AXSYNC_WEBHOOK_SECRET=secret")
	log, stop := f.loop("--sandbox", "simulated", "--repo", f.Dir, "--interval", "30ms", "--drift-interval", "150ms",
		"--self-heal=false", "--listen", "127.0.0.1:0", "--log-format", "json")
	server := listeningAt(t, log)
	metrics := fetcher(f, server+"/metrics")
	becomes(t, "^200", fetcher(f, server+"/readyz"))
	holds(t, fetcher(f, server)(), "404", "AXSYNC_WEB_TOKEN")
	// One scrape may read one metric before a report and another after it, so one pattern awaits them all.
	holds(t, becomes(t, `axsync_changes_total\{action="create",cause="git"\} 2\n.*axsync_sync_duration_seconds_count 1\n.*axsync_sync_lag_seconds 0\n`, metrics),
		"axsync_leader 1", `axsync_tasks{phase="Running"} 1`, "axsync_egress_propagation_seconds_count 0")

	f.Write("gateway.yaml", gatewayYAML("a.example.com"))
	f.Commit("Revoke")
	becomes(t, "axsync_egress_propagation_seconds_count 1.*axsync_sync_duration_seconds_count 2", metrics)
	f.openEgress("evil.example.com")
	becomes(t, "axsync_drifted_objects 1", metrics)
	f.Write("worker.yaml", "kind: Task\nspec: {}")
	f.Commit("Break")
	last := becomes(t, `axsync_errors_total{cause="invalid_revision"} 1.*axsync_revision_invalid 1`, metrics)
	holds(t, last, `axsync_stage_duration_seconds_count{stage="pass"}`, "!worker", "!example.com", "!acme")

	for _, file := range []string{"../../deploy/alerts.yaml", "../../docs/monitoring.md"} {
		text, err := os.ReadFile(file)
		f.check(err)
		holds(t, last, regexp.MustCompile(`axsync_\w+`).FindAllString(string(text), -1)...)
	}
	stop()
	for line := range strings.Lines(log()) {
		var entry struct{ Time, Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			t.Errorf("not a JSON entry (%v): %s", err, line)
		}
	}
}

func TestAPassIsTracedToTheCollector(t *testing.T) {
	t.Parallel()
	var mutex sync.Mutex
	names, parents := map[string]string{}, map[string]string{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		if body, _ := io.ReadAll(r.Body); proto.Unmarshal(body, &request) != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("%s got no traces", r.URL)
		}
		mutex.Lock()
		defer mutex.Unlock()
		for _, service := range request.ResourceSpans {
			for _, scope := range service.ScopeSpans {
				for _, span := range scope.Spans {
					names[string(span.SpanId)], parents[span.Name] = span.Name, string(span.ParentSpanId)
				}
			}
		}
	}))
	defer server.Close()
	f := newGitFleet(t)
	f.env = append(f.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL)
	holds(t, f.axsync(1, []string{"OTEL_EXPORTER_OTLP_PROTOCOL=http/json"}, "run", "--local"), "axsync speaks http/protobuf and grpc")

	log, stop := f.loop("--sandbox", "simulated", "--repo", f.Dir)
	becomes(t, "synced", log)
	stop()
	mutex.Lock()
	defer mutex.Unlock()
	for _, child := range []string{"plan", "apply"} {
		if parent := names[parents[child]]; parent != "pass" {
			t.Errorf("the parent of %s is %q, want pass", child, parent)
		}
	}
}

func TestStatusesLinkToThePagesOfACommitAndOfAPlan(t *testing.T) {
	f := newHostedFleet(t)
	const public, token = "https://example.com/agents/", "0123456789abcdef"
	f.env = append(f.env, "AXSYNC_WEB_TOKEN="+token)
	log, _ := f.follow("--listen", "127.0.0.1:0", "--public-url", public)
	server := listeningAt(t, log)
	holds(t, fetcher(f.gitFleet, server)(), "401", "!acme")
	server = strings.Replace(server, "//", "//:"+token+"@", 1) + "/"
	linkedPage := func(commit, context string) func() string {
		becomes(t, "success", f.statuses(commit, context))
		statuses := f.github.Statuses(commit)
		return fetcher(f.gitFleet, strings.Replace(statuses[len(statuses)-1].URL, public, server, 1))
	}

	number, head := f.open("grant", false, edits{"gateway.yaml": gatewayYAML("new.example.com")})
	holds(t, linkedPage(head, planContext)(), "200 OK", "Agents gain reach", "new.example.com:443", f.github.URL+"/")
	link := fmt.Sprintf("pull?number=%d", number)
	holds(t, fetcher(f.gitFleet, server)(), link, "Agents gain reach", "The sandbox is simulated")

	merged := f.merge(number, "grant")
	holds(t, becomes(t, `\+new.example.com:443`, linkedPage(merged, syncContext)), "Merge grant", "In sync")
	becomes(t, "None is open", fetcher(f.gitFleet, server))
	holds(t, log(), "!"+token)
}
