package examples

import (
	"context"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestStandby(t *testing.T) {
	broker, ctx := twinMQ(t), scenario.Context(t)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", 1)
	shipped := make(chan string, 8)
	ship := func(order []byte) { shipped <- string(order) }

	old, err := startOldRelease(broker.NamesrvAddr, ship)
	require.NoError(t, err)
	t.Cleanup(func() { _ = old.Shutdown() })
	kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records("orders", "first"))
	require.Equal(t, "first", scenario.Receive(t, "the first order", shipped))
	scenario.Await(t, "the committed offset", 1, func() int64 { return kafkatest.Committed(t, broker.KafkaAddr, "ship", "orders", 0) })

	finished := make(chan error)
	go func() { finished <- runNewRelease(ctx, broker.KafkaAddr, ship) }()
	scenario.Await(t, "a standby in the log", true, func() bool { return strings.Contains(broker.Log(), "on standby") })
	require.NoError(t, old.Shutdown())
	kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records("orders", "second"))
	require.NoError(t, scenario.Receive(t, "the new release's first poll", finished))
	require.Equal(t, "second", scenario.Receive(t, "the second order", shipped))
	require.Empty(t, shipped)
}

func startOldRelease(namesrvAddr string, ship func([]byte)) (rocketmq.PushConsumer, error) {
	// BEGIN standby-rocketmq
	old, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{namesrvAddr}),
		consumer.WithGroupName("ship"), consumer.WithInstance("ship-1"))
	if err != nil {
		return nil, err
	}
	err = old.Subscribe("orders", consumer.MessageSelector{},
		func(_ context.Context, orders ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, order := range orders {
				ship(order.Body)
			}
			return consumer.ConsumeSuccess, nil
		})
	if err != nil {
		return nil, err
	}
	return old, old.Start()
	// END standby-rocketmq
}

func runNewRelease(ctx context.Context, kafkaAddr string, ship func([]byte)) error {
	// BEGIN standby-kafka
	client, err := kgo.NewClient(kgo.SeedBrokers(kafkaAddr), kgo.ConsumerGroup("ship"), kgo.ConsumeTopics("orders"))
	if err != nil {
		return err
	}
	defer client.Close()
	fetches := client.PollFetches(ctx) // waits until the last RocketMQ member has left
	if err := fetches.Err(); err != nil {
		return err
	}
	fetches.EachRecord(func(order *kgo.Record) { ship(order.Value) })
	return client.CommitUncommittedOffsets(ctx)
	// END standby-kafka
}
