package report

import (
	"testing"
	"time"
)

func TestTimeLeft(t *testing.T) {
	for left, want := range map[time.Duration]string{
		24*time.Hour - time.Second:      "24h",
		2*time.Hour - time.Second:       "2h",
		2*time.Hour - 40*time.Second:    "1h59m",
		90*time.Minute + 10*time.Second: "1h30m",
		5*time.Minute - time.Second:     "5m",
		time.Minute + time.Second:       "1m",
		45 * time.Second:                "45s",
	} {
		if got := TimeLeft(left); got != want {
			t.Errorf("%s: got %q, want %q", left, got, want)
		}
	}
}
