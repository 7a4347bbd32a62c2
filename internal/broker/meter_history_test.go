package broker

import (
	"math/rand/v2"
	"testing"
	"time"
)

// Bursts and pauses of all lengths are checked against a record of every observation.
func TestHistoryIsSmallAndOffByAnEighthOfItsSpanAtMost(t *testing.T) {
	step := meterInterval.Milliseconds()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 1))
		history, totals, perStep := newHistory(0), []int64{0}, int64(50)
		for tick := int64(1); tick < 40_000; tick++ {
			if random.IntN(10<<(3*seed)) == 0 {
				perStep = random.Int64N(2) * random.Int64N(1000)
			}
			totals = append(totals, totals[tick-1]+perStep)
			history.observe(tick*step, totals[tick])
			if len(history.marks) >= 150 {
				t.Fatalf("seed %d: %d marks", seed, len(history.marks))
			}
			for _, span := range []time.Duration{10 * time.Second, time.Minute, time.Hour, historySpan} {
				steps := span.Milliseconds() / step
				slack := steps / historyDetail
				least, most := totals[tick]-totals[max(tick-steps+slack, 0)], totals[tick]-totals[max(tick-steps-slack, 0)]
				if count := history.Count(span); count < least || count > most {
					t.Fatalf("seed %d, tick %d: the count over %v is %d, not from %d to %d", seed, tick, span, count, least, most)
				}
			}
		}
	}
}
