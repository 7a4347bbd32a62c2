package crash

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

var seed = flag.Uint64("seed", 1, "chooses the moments of the kills")

func TestMain(m *testing.M) {
	rlog.SetLogLevel("fatal")
	harness.Main(m)
}

func TestFewKills(t *testing.T) { runInBothFlushModes(t, 3) }

func runInBothFlushModes(t *testing.T, rounds int) {
	harness.SkipOnStock(t)
	for i, flush := range []string{"async", "sync"} {
		t.Run(flush, func(t *testing.T) {
			t.Logf("-seed %d", *seed)
			random := rand.New(rand.NewPCG(*seed, uint64(i)))
			// Small segments put rollovers among the moments that a kill can hit.
			broker := harness.StartTwinMQ(t, "--flush", flush, "--segment-size", "128KiB")
			l := startLoad(t, broker.Target)
			for round := range rounds {
				if round%10 == 2 {
					// A clean stop leaves a checkpoint, which a run writes too little to reach otherwise.
					interrupt(l, random, broker.Stop)
					restart(broker, l)
				}
				interrupt(l, random, broker.Kill)
				if round%3 == 1 {
					broker.Launch()
					time.Sleep(time.Duration(random.Float64() * float64(broker.StartTime)))
					broker.Kill()
				}
				restart(broker, l)
			}
			l.finish(broker.Target)
		})
	}
}

// interrupt ends the broker at a random moment under load.
func interrupt(l *load, random *rand.Rand, end func()) {
	stopRound := l.startRound()
	defer stopRound()
	l.awaitProgress()
	time.Sleep(time.Duration(random.Int64N(int64(250 * time.Millisecond))))
	end()
}

func restart(broker *harness.TwinMQ, l *load) {
	t := l.t
	broker.Start()
	// The commit that was in flight may have been stored too.
	acknowledged := l.committed.Load()
	require.Contains(t, []int64{acknowledged, acknowledged + 1}, kafkatest.Committed(t, broker.KafkaAddr, group, topic, 0), "the group's offset")
}

// awaitProgress keeps a kill from hitting an idle broker, which would prove nothing.
func (l *load) awaitProgress() {
	counters := map[string]*atomic.Int64{
		plainStream.name: &l.plainAcks, compressedStream.name: &l.compressedAcks, rocketMQStream.name: &l.rocketMQAcks, "commits": &l.committed,
	}
	before := map[string]int64{}
	for name, counter := range counters {
		before[name] = counter.Load()
	}
	for name, counter := range counters {
		scenario.Await(l.t, "whether there is progress in "+name, true, func() bool { return counter.Load() > before[name] })
	}
}

// finish lets the idempotent producers complete, and audits what both wires read.
func (l *load) finish(target harness.Target) {
	t := l.t
	l.stopProducing()
	l.producing.Wait()
	for _, producer := range l.producers {
		require.NoError(t, producer.Flush(scenario.Context(t)))
	}
	conn := rocketmqtest.Dial(t, target.BrokerAddr)
	for partition, ledger := range l.ledgers {
		records := kafkatest.ReadAll(t, target.KafkaAddr, topic, int32(partition))
		for offset, record := range records {
			if record.Offset != int64(offset) {
				t.Fatalf("partition %d has offset %d where %d is due", partition, record.Offset, offset)
			}
		}
		log := kafkatest.Values(records)
		require.NoError(t, ledger.audit(log), "partition %d", partition)
		require.True(t, slices.Equal(log, rocketmqtest.Bodies(conn.ReadAll(topic, partition))), "the wires disagree on partition %d", partition)
		scenario.Eventually(t, func() error {
			l.seenMutex.Lock()
			defer l.seenMutex.Unlock()
			if !slices.Equal(log, l.seen[partition]) {
				return fmt.Errorf("the %d records that the consumer saw in partition %d differ from the %d there", len(l.seen[partition]), partition, len(log))
			}
			return nil
		})
	}
	t.Logf("audited %d Kafka records, %d RocketMQ messages and %d commits",
		l.plainAcks.Load()+l.compressedAcks.Load(), l.rocketMQAcks.Load(), l.committed.Load())
}
