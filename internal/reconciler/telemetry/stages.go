package telemetry

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

const ownTracers = "github.com/axsync/axsync/"

// Timing returns a provider that also measures each of axsync's own spans, so the loop is
// instrumented once, and its durations are counted whether or not a trace is sampled.
func (m *Metrics) Timing(provider trace.TracerProvider) trace.TracerProvider {
	return timingProvider{provider, m}
}

type timingProvider struct {
	trace.TracerProvider
	metrics *Metrics
}

func (p timingProvider) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	tracer := p.TracerProvider.Tracer(name, options...)
	if !strings.HasPrefix(name, ownTracers) {
		return tracer
	}
	return timingTracer{tracer, p.metrics}
}

type timingTracer struct {
	trace.Tracer
	metrics *Metrics
}

func (t timingTracer) Start(ctx context.Context, stage string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	ctx, span := t.Tracer.Start(ctx, stage, options...)
	return ctx, timedSpan{span, t.metrics, stage, time.Now()}
}

type timedSpan struct {
	trace.Span
	metrics *Metrics
	stage   string
	started time.Time
}

func (s timedSpan) SetStatus(code codes.Code, description string) {
	if code == codes.Error {
		s.metrics.stageFailures.WithLabelValues(s.stage).Inc()
	}
	s.Span.SetStatus(code, description)
}

func (s timedSpan) End(options ...trace.SpanEndOption) {
	s.metrics.stages.WithLabelValues(s.stage).Observe(time.Since(s.started).Seconds())
	s.Span.End(options...)
}
