//go:build verify

package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestHundredFaults(t *testing.T) { runFaults(t, 100) }

// TestTimeWithoutWrites reports the longest wait of one franz-go producer, which retries every 10 ms, as
// the leader is killed or stopped. It fails on no figure.
func TestTimeWithoutWrites(t *testing.T) {
	g := startGroup(t)
	topic := kafkatest.NewTopic(t, g.nodes[g.whole()].KafkaAddr, 1)
	producer := g.kafka(kgo.ProducerLinger(0), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))
	var longest, acknowledged atomic.Int64
	var writing sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer writing.Wait()
	defer stop()
	writing.Go(func() {
		for last, pace := time.Now(), time.Tick(time.Millisecond); ctx.Err() == nil; <-pace {
			if producer.ProduceSync(ctx, numbered(topic, 0)).FirstErr() == nil {
				longest.Store(max(longest.Load(), int64(time.Since(last))))
				last = time.Now()
				acknowledged.Add(1)
			}
		}
	})
	awaitWrites := func() {
		before := acknowledged.Load()
		scenario.Await(t, "whether writes go on", true, func() bool { return acknowledged.Load() > before+50 })
	}
	for _, kind := range faults {
		if kind.name != "kill" && kind.name != "stop" {
			continue
		}
		var waits []time.Duration
		for range 9 {
			leader := g.whole()
			awaitWrites()
			longest.Store(0)
			heal := kind.strike(g, leader)
			awaitWrites()
			heal()
			g.whole()
			waits = append(waits, time.Duration(longest.Load()).Round(time.Millisecond))
		}
		require.Positive(t, slices.Min(waits))
		t.Logf("%s: %v", kind.name, slices.Sorted(slices.Values(waits)))
	}
}
