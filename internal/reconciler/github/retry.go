package github

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const maxBackoff = 5 * time.Minute

// NewBackOff paces a job that goes on trying for as long as GitHub is away.
func NewBackOff() *backoff.ExponentialBackOff {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.Multiplier, retry.MaxInterval = time.Second, 2, maxBackoff
	return retry
}

// Retry repeats requests that are safe to repeat, a few times, while GitHub is away or limits us.
func Retry(ctx context.Context, requests func() error) error {
	const maxTries = 5
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := requests()
		if Fix(err) != "" {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxTries(maxTries))
	return err
}
