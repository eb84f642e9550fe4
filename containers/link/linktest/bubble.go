// Package linktest helps to test code that uses a link.
package linktest

import (
	"runtime"
	"testing"
	"testing/synctest"
)

// InBubble is [synctest.Test] for a test with a link in it, which must not be parallel.
func InBubble(t *testing.T, test func(*testing.T)) {
	// A closing link makes many timers due at once. A bubble's timers share one
	// context in the race detector, which crashes if two threads fire them together.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// yamux pools its timers, and none may pass from one clock to another.
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}

func emptyPools() {
	runtime.GC()
	runtime.GC()
}
