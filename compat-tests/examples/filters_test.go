package examples

import (
	"context"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestFilters(t *testing.T) {
	broker, ctx := twinMQ(t), scenario.Context(t)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", 1)
	rocketmqtest.AwaitRoute(t, broker.NamesrvAddr, "orders", rocketmqtest.Success)
	kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records("orders", "no tag"))

	client := kafkatest.Client(t, broker.KafkaAddr)
	// BEGIN filters-kafka-send
	err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("o-1"), Headers: []kgo.RecordHeader{
		{Key: "twinmq-tag", Value: []byte("Paid")},
		{Key: "amount", Value: []byte("250")},
	}}).FirstErr()
	// END filters-kafka-send
	require.NoError(t, err)

	producer := rocketmqtest.Producer(t, broker.NamesrvAddr)
	// BEGIN filters-rocketmq-send
	message := primitive.NewMessage("orders", []byte("o-2")).WithTag("Paid")
	message.WithProperty("amount", "120")
	// END filters-rocketmq-send
	message.Queue = rocketmqtest.Queue("orders", 0)
	small := rocketmqtest.Message("orders", 0, "small").WithTag("Paid")
	small.WithProperty("amount", "5")
	rocketmqtest.SendSync(t, producer, small)
	rocketmqtest.SendSync(t, producer, message)

	shipper, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{broker.NamesrvAddr}), consumer.WithGroupName("ship"),
		consumer.WithInstance(scenario.Name("consumer")), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
		consumer.WithConsumeMessageBatchMaxSize(32))
	require.NoError(t, err)
	shipped := make(chan []string, 4)
	ship := func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
		shipped <- rocketmqtest.Bodies(messages)
		return consumer.ConsumeSuccess, nil
	}
	// BEGIN filters-rocketmq-subscribe
	err = shipper.Subscribe("orders", consumer.MessageSelector{
		Type:       consumer.SQL92, // or consumer.TAG, with "Paid || Sent"
		Expression: "TAGS = 'Paid' AND amount > 100",
	}, ship)
	// END filters-rocketmq-subscribe
	require.NoError(t, err)
	require.NoError(t, shipper.Start())
	t.Cleanup(func() { _ = shipper.Shutdown() })
	require.Equal(t, []string{"o-1", "o-2"}, scenario.Receive(t, "the first pull", shipped))
}
