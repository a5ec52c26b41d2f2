package quickstart

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheUsualPaceReturns(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC is set, so the package does nothing")
	}
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	runtime.GC()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if metrics.Read(percent); percent[0].Value.Uint64() == 100 {
			return
		}
	}
	t.Errorf("after a collection the pace is still %d%%", percent[0].Value.Uint64())
}
