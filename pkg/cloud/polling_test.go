package cloud

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSettled(t *testing.T) {
	pending := func(state string) bool { return state == "pending" }
	for _, c := range []struct {
		name string
		// The change ends, and the caller gives up, after these times.
		changeEnds, callerLeaves time.Duration
		readError                error
		want, wantError          string
	}{
		{name: "a change that ends", changeEnds: time.Second, callerLeaves: time.Hour, want: "active"},
		{name: "a change that outlasts our patience", changeEnds: time.Hour, callerLeaves: time.Hour, want: "pending"},
		{name: "a caller that gives up", changeEnds: time.Hour, callerLeaves: time.Second, want: "pending", wantError: "context deadline exceeded"},
		{name: "a read that fails", callerLeaves: time.Hour, readError: errors.New("forbidden"), want: "active", wantError: "forbidden"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.callerLeaves)
			defer cancel()
			began := time.Now()
			read := func() (string, error) {
				if time.Since(began) < c.changeEnds {
					return "pending", nil
				}
				return "active", c.readError
			}

			got, err := Settled(ctx, read, pending)
			gotError := ""
			if err != nil {
				gotError = err.Error()
			}
			if got != c.want || gotError != c.wantError {
				t.Errorf("%s: got %q and the error %q, want %q and %q", c.name, got, gotError, c.want, c.wantError)
			}
		})
	}
}
