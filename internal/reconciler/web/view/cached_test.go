package view

import (
	"context"
	"errors"
	stdsync "sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestManyViewersCostFewReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache cached[int]
		reads, start := 0, time.Now()
		var viewers stdsync.WaitGroup
		for range 50 {
			viewers.Go(func() {
				for ; time.Since(start) < time.Minute; time.Sleep(100 * time.Millisecond) {
					_, _ = cache.get(time.Second, func(context.Context) (int, error) {
						reads++
						time.Sleep(2 * time.Second)
						return reads, nil
					})
				}
			})
		}
		viewers.Wait()
		if time.Sleep(time.Hour); reads != 6 {
			t.Errorf("%d reads of 2 s in a minute and an idle hour, want 6", reads)
		}
	})
}

func TestATargetThatHangsLeavesTheLastValueWithAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache cached[string]
		_, _ = cache.get(0, func(context.Context) (string, error) { return "good", nil })
		hang := func(ctx context.Context) (string, error) {
			<-ctx.Done()
			return "", ctx.Err()
		}
		for _, want := range []error{errSlow, context.DeadlineExceeded} {
			if value, err := cache.get(0, hang); value != "good" || !errors.Is(err, want) {
				t.Errorf("got %q and %v, want the last value and %v", value, err, want)
			}
			time.Sleep(readTimeout)
		}
	})
}
