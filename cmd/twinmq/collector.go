package main

import (
	"runtime/debug"
	"slices"
	"strings"
)

// heapFloor is never touched, so it takes no memory. It keeps the collector from running all the time
// on a small heap.
var heapFloor []byte //nolint:unused // it only has to stay reachable

// tuneCollector lets the heap outgrow what is live by less than Go's default, unless GOGC says how much.
// A broker's heap is mostly pooled buffers, which cost nothing to scan and make no garbage.
func tuneCollector(environment []string) {
	if !slices.ContainsFunc(environment, func(variable string) bool { return strings.HasPrefix(variable, "GOGC=") }) {
		heapFloor = make([]byte, 24<<20)
		debug.SetGCPercent(30)
	}
}
