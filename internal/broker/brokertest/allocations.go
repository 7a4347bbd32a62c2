package brokertest

import (
	"math"
	"testing"
)

// PinAllocations fails if a round allocates more often than that in the whole process. Other goroutines
// and the garbage collector can only add to a count, so the least of several is the round's own. The
// race detector makes pools drop buffers, and its tests must be left out.
func PinAllocations(t *testing.T, what string, most float64, round func()) {
	t.Helper()
	least := math.Inf(1)
	for range 5 {
		least = min(least, testing.AllocsPerRun(20, round))
	}
	if t.Logf("%s: %v allocations", what, least); least > most {
		t.Errorf("%s allocates %v times, want at most %v", what, least, most)
	}
}
