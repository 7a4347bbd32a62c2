package examples

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestKafkaDelay(t *testing.T) {
	addr := twinMQ(t).KafkaAddr
	kafkatest.CreateTopic(t, addr, "orders", 1)
	ctx, client := scenario.Context(t), kafkatest.Client(t, addr)
	sent := headertest.Now()

	// BEGIN kafka-delay
	remind := func(order string) error {
		return client.ProduceSync(ctx, &kgo.Record{
			Topic: "orders", Key: []byte(order), Value: []byte("close " + order + " if unpaid"),
			Headers: []kgo.RecordHeader{
				{Key: "twinmq-delay", Value: []byte("2s")},
				{Key: "twinmq-id", Value: []byte(order)}, // only needed to cancel
			},
		}).FirstErr()
	}
	cancel := func(order string) error {
		return client.ProduceSync(ctx, &kgo.Record{
			Topic: "orders", Key: []byte(order),
			Headers: []kgo.RecordHeader{
				{Key: "twinmq-action", Value: []byte("cancel")},
				{Key: "twinmq-id", Value: []byte(order)},
			},
		}).FirstErr()
	}
	// END kafka-delay

	require.NoError(t, remind("o-1"))
	require.NoError(t, cancel("o-1"))
	if time.Since(sent) >= 2*time.Second {
		t.Skip("the machine was too slow to cancel in time")
	}
	require.NoError(t, remind("o-2"))
	released := headertest.AwaitLog(t, addr, "orders", "close o-2 if unpaid")[0]
	require.WithinRange(t, released.Timestamp, sent.Add(2*time.Second), time.Now())
}
