package webhook

import (
	"net/http"
	"time"
)

// A review waits for a place in one of two lanes, so that costly edits can neither exhaust the pod's memory nor hold
// up ordinary ones. None is ever turned away with an HTTP error, which to the API server means "allowed".
const (
	// A light review has a body up to lightBytes, and takes up to lightSteps. It needs a few milliseconds.
	lightBytes  = 96 << 10
	lightSteps  = 10_000
	lightPlaces = 8
	// The places for all other reviews. The costliest needs about a tenth of the pod's memory.
	heavyPlaces = 2
)

// lane holds a token for each review that is under way. Those that wait are served in order.
type lane chan struct{}

// enter reports whether a place came free before the deadline.
func (l lane) enter(deadline time.Time) bool {
	select {
	case l <- struct{}{}:
		return true
	default:
	}
	select {
	case l <- struct{}{}:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}

func (l lane) leave() { <-l }

// patience returns how long the API server waits for the answer, as it says in the query.
func patience(r *http.Request) time.Duration {
	const usual, longest = 5 * time.Second, 30 * time.Second
	if r.URL.RawQuery == "" {
		return usual
	}
	timeout, err := time.ParseDuration(r.URL.Query().Get("timeout"))
	if err != nil || timeout <= 0 {
		return usual
	}
	return min(timeout, longest)
}
