package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestQuantilesMatchSortedSamples(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, count := range []int{1, 2, 999, 1000, 20_001} {
		var h histogram
		samples := make([]time.Duration, count)
		for i := range samples {
			samples[i] = time.Duration(random.Int64() >> random.IntN(63))
			h.record(samples[i])
		}
		slices.Sort(samples)
		for _, thousandths := range []int{1, 500, 900, 990, 999, 1000} {
			exact := samples[int(math.Ceil(float64(count*thousandths)/1000))-1]
			if got := h.quantile(int64(thousandths)); got < exact || got-exact > exact>>precisionBits {
				t.Errorf("%d samples, quantile %d/1000: got %d, want %d or just above", count, thousandths, got, exact)
			}
		}
	}
}

func TestHistogramHoldsExtremes(t *testing.T) {
	var h histogram
	h.record(-time.Second)
	h.record(math.MaxInt64)
	if least, most := h.quantile(500), h.quantile(1000); least != 0 || most != math.MaxInt64 {
		t.Errorf("got %d and %d", least, most)
	}
}
