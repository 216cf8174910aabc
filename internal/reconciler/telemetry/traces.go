package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/log"
	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/axsync/axsync/internal/display"
)

const flushTimeout = 3 * time.Second

// OpenTraces returns a provider that sends nothing unless the standard variables name an
// OTLP endpoint. Flush sends what is left, and ends it.
func OpenTraces(ctx context.Context, version string, logger *log.Logger) (provider trace.TracerProvider, flush func(), err error) {
	if otlpSetting("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return noop.NewTracerProvider(), func() {}, nil
	}
	warn := func(err error) { logger.Warn("cannot send traces", "error", display.Redact(err.Error())) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(warn))
	sdk, err := newProvider(ctx, version, nil)
	if err != nil {
		return nil, nil, err
	}
	return sdk, func() {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := sdk.Shutdown(bounded); err != nil {
			warn(err)
		}
	}, nil
}

func newProvider(ctx context.Context, version string, batching []sdktrace.BatchSpanProcessorOption, options ...sdktrace.TracerProviderOption) (*sdktrace.TracerProvider, error) {
	// The SDK's own log quotes a malformed setting, which may be a header with a key.
	otel.SetLogger(logr.Discard())
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "axsync"), attribute.String("service.version", version)),
		resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return sdktrace.NewTracerProvider(append(options, sdktrace.WithBatcher(exporter, batching...), sdktrace.WithResource(service))...), nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	// The SDK would pass over an endpoint that it cannot read, and send to localhost.
	endpoint, err := url.Parse(otlpSetting("ENDPOINT"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Host == "" {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must be an http or https URL")
	}
	switch protocol := otlpSetting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; axsync speaks http/protobuf and grpc", protocol)
	}
}
