package bench

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// precisionBits gives each power of two 128 buckets, so a percentile is at most 0.8% too high.
const precisionBits = 7

// histogram counts durations in fixed memory. It is safe for concurrent use.
type histogram struct {
	buckets [(64 - precisionBits) << precisionBits]atomic.Int64
}

func (h *histogram) record(d time.Duration) {
	nanoseconds := uint64(max(d, 0))
	shift := max(bits.Len64(nanoseconds)-precisionBits-1, 0)
	h.buckets[shift<<precisionBits+int(nanoseconds>>shift)].Add(1)
}

// ceiling is the longest duration that falls in a bucket.
func ceiling(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(uint64(bucket-shift<<precisionBits+1)<<shift - 1)
}

func (h *histogram) count() (total int64) {
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	return total
}

// quantile returns the duration that the given thousandths of the samples do not exceed.
func (h *histogram) quantile(thousandths int64) time.Duration {
	remaining := (h.count()*thousandths + 999) / 1000
	for i := range h.buckets {
		if remaining -= h.buckets[i].Load(); remaining <= 0 {
			return ceiling(i)
		}
	}
	return 0
}

func (h *histogram) summary() Latency {
	milliseconds := func(thousandths int64) float64 { return float64(h.quantile(thousandths)) / 1e6 }
	return Latency{
		Samples: h.count(),
		P50:     milliseconds(500), P90: milliseconds(900), P99: milliseconds(990), P999: milliseconds(999),
		Max: milliseconds(1000),
	}
}
