package examples

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func consumeWithRetries(ctx context.Context, addr string, ship func(*kgo.Record) error) error {
	// BEGIN kafka-retry
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumerGroup("ship"),
		kgo.ConsumeTopics("orders", ".RETRY.ship"), kgo.DisableAutoCommit())
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for _, record := range fetches.Records() {
			if ship(record) == nil {
				continue
			}
			source := fmt.Appendf(nil, "%s:%d:%d", record.Topic, record.Partition, record.Offset)
			retry := &kgo.Record{Topic: ".RETRY.ship", Headers: []kgo.RecordHeader{{Key: "twinmq-source", Value: source}}}
			if err := client.ProduceSync(ctx, retry).FirstErr(); err != nil {
				return err // nothing is committed, so the record comes again
			}
		}
		if err := client.CommitUncommittedOffsets(ctx); err != nil {
			return err
		}
	}
	// END kafka-retry
}

func TestKafkaRetry(t *testing.T) {
	addr := twinMQ(t, "--delay-levels", time.Millisecond.String()).KafkaAddr
	kafkatest.CreateTopic(t, addr, "orders", 1)
	kafkatest.Produce(t, addr, kafkatest.Records("orders", "good", "bad"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var attempts atomic.Int64
	ended := make(chan error, 1)
	go func() {
		ended <- consumeWithRetries(ctx, addr, func(record *kgo.Record) error {
			if attempts.Add(1); string(record.Value) == "bad" {
				return errors.New("no such address")
			}
			return nil
		})
	}()
	headertest.AwaitLog(t, addr, ".DLQ.ship", "bad")
	stop()
	require.ErrorIs(t, scenario.Receive(t, "the consumer's end", ended), context.Canceled)
	require.EqualValues(t, 1+17, attempts.Load())
}
