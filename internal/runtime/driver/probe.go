package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/axsync/axsync/substrate/ateapi"
)

func awaitProbe(ctx context.Context, instance Instance, probe *ateapi.WakeupProbe) error {
	if probe == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(probe.TimeoutSeconds)*time.Second)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(pause*5/4, 100*time.Millisecond) {
		err := ask(ctx, instance, int(probe.HttpGet.Port), http.MethodGet, probe.HttpGet.Path)
		if err == nil {
			return nil
		}
		select {
		case <-instance.Done():
			return errors.Join(errors.New("the sandbox ended before its wakeup probe passed"), instance.Err())
		case <-ctx.Done():
			return fmt.Errorf("the wakeup probe did not pass in %d s: %w", probe.TimeoutSeconds, err)
		case <-time.After(pause):
		}
	}
}

// ask makes one request to an instance, which must answer with 200.
func ask(ctx context.Context, instance Instance, port int, method, path string) error {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return instance.Dial(ctx, port) },
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it was answered with status %d", response.StatusCode)
	}
	return nil
}
