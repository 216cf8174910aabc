package driver

import (
	"errors"
	"sync"
	"testing"
)

func TestCallersDuringASyncShareTheNext(t *testing.T) {
	began, outcome := make(chan struct{}), make(chan error)
	shared := sharedSync{do: func() error {
		began <- struct{}{}
		return <-outcome
	}}
	var callers sync.WaitGroup
	call := func(want error) {
		wait := shared.join()
		callers.Go(func() {
			if err := wait(); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
	call(nil)
	<-began
	second := errors.New("the second sync")
	for range 250 {
		call(second)
	}
	outcome <- nil
	<-began
	outcome <- second
	callers.Wait()
}
