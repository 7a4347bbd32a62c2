package examples

import (
	"context"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// produceOrdersToFilter writes an order that the page's filters pass, after two that they do not.
func produceOrdersToFilter(t *testing.T, addr string) {
	order := func(value, tag, region string) *kgo.Record {
		return &kgo.Record{Topic: "orders", Value: []byte(value), Headers: []kgo.RecordHeader{
			{Key: "twinmq-tag", Value: []byte(tag)}, {Key: "region", Value: []byte(region)}, {Key: "amount", Value: []byte("250")},
		}}
	}
	kafkatest.CreateTopic(t, addr, "orders", 1)
	kafkatest.Produce(t, addr, []*kgo.Record{order("o-1", "Unpaid", "us"), order("o-2", "Shipped", "us"), order("o-3", "Paid", "eu")})
}

func TestClientIDFilter(t *testing.T) {
	addr := twinMQ(t).KafkaAddr
	produceOrdersToFilter(t, addr)
	// BEGIN client-id-filter
	client, err := kgo.NewClient(
		kgo.SeedBrokers(addr),
		kgo.ClientID("shipping [twinmq:orders tag=Paid||Refunded]"),
		kgo.ConsumerGroup("ship"),
		kgo.ConsumeTopics("orders"),
	)
	// END client-id-filter
	require.NoError(t, err)
	defer client.Close()
	require.Equal(t, []string{"o-3"}, kafkatest.Values(kafkatest.Poll(t, client, 1)))
}

func TestViewTopic(t *testing.T) {
	broker, ctx := twinMQ(t), scenario.Context(t)
	produceOrdersToFilter(t, broker.KafkaAddr)
	client := kafkatest.Client(t, broker.KafkaAddr)
	// BEGIN view-create
	_, err := kadm.NewClient(client).CreateTopic(ctx, -1, -1, map[string]*string{
		"twinmq.view.of":  new("orders"),
		"twinmq.view.sql": new("region = 'eu' AND amount > 100"),
	}, "large-eu-orders")
	client.AddConsumeTopics("large-eu-orders")
	// END view-create
	require.NoError(t, err)
	require.Equal(t, []string{"o-3"}, kafkatest.Values(kafkatest.Poll(t, client, 1)))

	push, err := rocketmq.NewPushConsumer(
		consumer.WithNameServer([]string{broker.NamesrvAddr}), consumer.WithGroupName("audit"), consumer.WithInstance(scenario.Name("view")))
	require.NoError(t, err)
	audited := make(chan string, 3)
	audit := func(body []byte) { audited <- string(body) }
	// BEGIN view-rocketmq
	err = push.Subscribe("large-eu-orders", consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, message := range messages {
				audit(message.Body)
			}
			return consumer.ConsumeSuccess, nil
		})
	// END view-rocketmq
	require.NoError(t, err)
	require.NoError(t, push.Start())
	defer func() { _ = push.Shutdown() }()
	require.Equal(t, "o-3", scenario.Receive(t, "an order", audited))
}
