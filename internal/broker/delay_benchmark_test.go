package broker_test

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/protocol/kafka"
)

// BenchmarkTimers schedules timers in no order on the real filesystem, and then releases them all.
func BenchmarkTimers(b *testing.B) {
	const perBatch = 100
	manual := clock.NewManual(epoch)
	opened := brokertest.Open(b, broker.Options{DataDir: b.TempDir(), Clock: manual, Logger: slog.New(slog.DiscardHandler)})
	topic, err := opened.CreateTopic(b.Context(), spec("orders", 1, nil), false)
	must(b, err)
	random := rand.New(rand.NewPCG(1, 1))
	var batches []kafka.Batch
	for range 100 {
		records := make([]kafka.Record, perBatch)
		for index := range records {
			records[index] = kafka.Record{Value: make([]byte, 100), Headers: headersOf("twinmq-delay", strconv.Itoa(1+random.IntN(3600))+"s")}
		}
		batches = append(batches, batchOf(kafka.NoProducer, 0, records...))
	}
	b.ReportAllocs()
	b.ResetTimer()
	var sent int64
	for ; sent < int64(b.N); sent += perBatch {
		_, err := opened.Append(topic, 0, batches[random.IntN(len(batches))], nil)
		must(b, err)
	}
	scheduling := b.Elapsed()
	manual.Advance(time.Hour)
	for end := int64(0); end < sent; _, end = topic.Queues[0].Bounds() {
		time.Sleep(time.Millisecond)
		manual.Advance(time.Millisecond)
	}
	b.ReportMetric(float64(scheduling)/float64(sent), "ns/schedule")
	b.ReportMetric(float64(b.Elapsed()-scheduling)/float64(sent), "ns/release")
}
