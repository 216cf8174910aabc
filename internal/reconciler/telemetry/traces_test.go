package telemetry

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/charmbracelet/log"
	"go.opentelemetry.io/otel/codes"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
)

type grpcCollector struct {
	collector.UnimplementedTraceServiceServer
	requests chan *collector.ExportTraceServiceRequest
}

func (c grpcCollector) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.requests <- request
	return &collector.ExportTraceServiceResponse{}, nil
}

func TestSpansAreAlwaysCountedAndSentOnlyOnRequest(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server, received := grpc.NewServer(), make(chan *collector.ExportTraceServiceRequest, 1)
	collector.RegisterTraceServiceServer(server, grpcCollector{requests: received})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	for name, test := range map[string]struct {
		variable, value string
		sent            bool
	}{
		"over gRPC":        {"OTEL_SERVICE_NAME", "ours", true},
		"with no endpoint": {"OTEL_EXPORTER_OTLP_ENDPOINT", "", false},
		"turned off":       {"OTEL_SDK_DISABLED", "true", false},
		"not sampled":      {"OTEL_TRACES_SAMPLER", "always_off", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
			t.Setenv(test.variable, test.value)
			provider, flush, err := OpenTraces(t.Context(), "v1", log.New(io.Discard))
			if err != nil {
				t.Fatal(err)
			}
			metrics := NewMetrics("v1", unreadable)
			_, span := metrics.Timing(provider).Tracer(ownTracers+"sync").Start(t.Context(), "pass")
			span.SetStatus(codes.Error, "away")
			span.End()
			flush()
			scrapeHas(t, metrics, `axsync_stage_failures_total{stage="pass"} 1`, `axsync_stage_duration_seconds_count{stage="pass"} 1`)
			if sent := len(received) > 0; sent != test.sent {
				t.Fatalf("sent: %t, want %t", sent, test.sent)
			}
			if test.sent {
				if text := (<-received).String(); !strings.Contains(text, `"ours"`) || !strings.Contains(text, `"pass"`) {
					t.Errorf("the collector got %s", text)
				}
			}
		})
	}
}

func TestAnEndpointThatIsNoURLIsAnError(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:1")
	if _, _, err := OpenTraces(t.Context(), "v1", log.New(io.Discard)); err == nil {
		t.Error("it was accepted")
	}
}
