package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/substrate"
)

// RequestSpans sends entries of the request log to an OTLP collector.
type RequestSpans struct {
	provider *sdktrace.TracerProvider
}

// OpenRequestSpans reads the standard variables, which must name an endpoint.
func OpenRequestSpans(ctx context.Context, version string) (*RequestSpans, error) {
	// Only Send may export, since the batcher's own tries tell no caller of their failure.
	const never = 24 * time.Hour
	provider, err := newProvider(ctx, version, []sdktrace.BatchSpanProcessorOption{
		sdktrace.WithBatchTimeout(never), sdktrace.WithMaxQueueSize(2 * spansAtOnce), sdktrace.WithMaxExportBatchSize(2 * spansAtOnce),
	}, sdktrace.WithSampler(sdktrace.AlwaysSample()))
	return &RequestSpans{provider}, err
}

const spansAtOnce = 500

// Send returns once the collector has them all.
func (s *RequestSpans) Send(ctx context.Context, requests []substrate.Request) error {
	tracer := s.provider.Tracer(ownTracers + "requests")
	for part := range slices.Chunk(requests, spansAtOnce) {
		for _, r := range part {
			_, span := tracer.Start(ctx, cmp.Or(r.Method, r.Kind()),
				trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(r.Time), trace.WithAttributes(attributesOf(r)...))
			if r.Verdict != substrate.Allowed {
				span.SetStatus(codes.Error, r.Verdict)
			}
			span.End(trace.WithTimestamp(r.Time.Add(time.Duration(r.Seconds * float64(time.Second)))))
		}
		if err := s.provider.ForceFlush(ctx); err != nil {
			return fmt.Errorf("sending requests to the collector: %w", display.MaskError(err))
		}
	}
	return nil
}

func attributesOf(r substrate.Request) []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("axsync.atespace", r.Atespace), attribute.String("axsync.task", r.Task), attribute.Int("axsync.run", r.Run),
		attribute.String("axsync.verdict", r.Verdict), attribute.String("server.address", r.Host), attribute.Int("server.port", r.Port),
		attribute.Int64("axsync.sent_bytes", r.SentBytes), attribute.Int64("axsync.received_bytes", r.ReceivedBytes),
	}
	if r.Method != "" {
		attributes = append(attributes,
			attribute.String("http.request.method", r.Method), attribute.String("url.path", r.Path), attribute.Int("http.response.status_code", r.Status))
	}
	if r.Cut {
		attributes = append(attributes, attribute.Bool("axsync.cut", true))
	}
	if len(r.Actions) > 0 {
		attributes = append(attributes, attribute.StringSlice("axsync.actions", r.Actions))
	}
	if t := r.Tokens; t.Total > 0 {
		attributes = append(attributes,
			attribute.String("gen_ai.response.model", r.Model), attribute.Int64("gen_ai.usage.input_tokens", t.Input+t.CacheRead+t.CacheWrite),
			attribute.Int64("gen_ai.usage.output_tokens", t.Output), attribute.Int64("axsync.estimated_tokens", t.Estimated))
	}
	return attributes
}
