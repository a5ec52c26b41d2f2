package cloud

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Patience bounds how long a read waits for someone else's change to come into force.
const Patience = 10 * time.Second

// Poll asks whether a change is in force until ask returns no error or a permanent one, or the limit has passed. The
// error is the last one of ask, or the context's. Each wait is about a sixth of the time so far, which is the most that
// the end can be seen late by.
func Poll[T any](ctx context.Context, limit time.Duration, ask func() (T, error)) (T, error) {
	pace := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 1.17, MaxInterval: 2 * time.Second}
	last, err := backoff.Retry(ctx, ask, backoff.WithMaxElapsedTime(limit), backoff.WithBackOff(pace))
	return last, backoff.LastError(err)
}

var errUnsettled = errors.New("a change is under way")

// Settled reads until no change is under way. When its patience ends, it returns the last read as it is.
func Settled[T any](ctx context.Context, read func() (T, error), underWay func(T) bool) (T, error) {
	last, err := Poll(ctx, Patience, func() (T, error) {
		found, err := read()
		if err != nil {
			return found, backoff.Permanent(err)
		}
		if underWay(found) {
			return found, errUnsettled
		}
		return found, nil
	})
	if errors.Is(err, errUnsettled) {
		return last, nil
	}
	return last, err
}
