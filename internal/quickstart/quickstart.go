// Package quickstart puts off the first garbage collection, when it is imported. Kubernetes' packages fill the heap as
// they register their types, and collecting meanwhile makes every command's start a third longer.
//
// It imports only the standard library, so that Go initialises it before those packages.
package quickstart

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstPercent lets the heap grow to 16 MiB, and not 4.
const firstPercent = 400

func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstPercent)
	// Nothing refers to this, so the first collection frees it.
	garbage := new([64]byte)
	runtime.AddCleanup(garbage, func(percent int) { debug.SetGCPercent(percent) }, usual)
}
