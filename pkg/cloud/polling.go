package cloud

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Patience bounds how long a read waits for someone else's change to come into force.
const Patience = 10 * time.Second

// Polling paces the calls that ask whether a change is in force. Each wait is about a sixth of the time so far, which is
// the most that the end can be seen late by.
func Polling() backoff.RetryOption {
	return backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 1.17, MaxInterval: 2 * time.Second})
}

var errUnsettled = errors.New("a change is under way")

// Settled reads until no change is under way. When its patience ends, it returns the last read as it is.
func Settled[T any](ctx context.Context, read func() (T, error), underWay func(T) bool) (T, error) {
	last, err := backoff.Retry(ctx, func() (T, error) {
		found, err := read()
		if err != nil {
			return found, backoff.Permanent(err)
		}
		if underWay(found) {
			return found, errUnsettled
		}
		return found, nil
	}, backoff.WithMaxElapsedTime(Patience), Polling())
	if errors.Is(err, backoff.ErrMaxElapsedTime) {
		return last, nil
	}
	return last, backoff.LastError(err)
}
