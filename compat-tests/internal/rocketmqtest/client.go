// Package rocketmqtest shortens the common steps of a RocketMQ scenario.
//
// It uses only rocketmq-client-go and the wire, never the broker's own code, so that it works
// unchanged against the real RocketMQ. Every client gets an instance name of its own: clients with
// one name would share connections and count as one member. A step that fails ends the test.
package rocketmqtest

import (
	"context"
	"fmt"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// BrokerName is the default of TwinMQ, and what the harness calls the real broker.
const BrokerName = "broker-a"

// Admin returns the client's admin interface.
func Admin(t testing.TB, namesrvAddr string) admin.Admin {
	t.Helper()
	client, err := admin.NewAdmin(admin.WithResolver(primitive.NewPassthroughResolver([]string{namesrvAddr})))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// NewTopic creates a topic with a new name.
func NewTopic(t testing.TB, target harness.Target, queues int) string {
	t.Helper()
	topic := scenario.Name("topic")
	CreateTopic(t, target, topic, admin.WithReadQueueNums(queues), admin.WithWriteQueueNums(queues))
	return topic
}

// CreateTopic returns once the name server has a route for the topic.
func CreateTopic(t testing.TB, target harness.Target, topic string, options ...admin.OptionCreate) {
	t.Helper()
	options = append(options, admin.WithTopicCreate(topic), admin.WithBrokerAddrCreate(target.BrokerAddr))
	require.NoError(t, Admin(t, target.NamesrvAddr).CreateTopic(scenario.Context(t), options...))
	AwaitRoute(t, target.NamesrvAddr, topic, Success)
}

// AwaitRoute waits until the name server answers a route query with the given code.
func AwaitRoute(t testing.TB, namesrvAddr, topic string, code int) {
	t.Helper()
	conn := Dial(t, namesrvAddr)
	defer conn.Close()
	scenario.Await(t, "the reply code for the route of "+topic, code, func() int { return conn.Call(Route(topic)).Code })
}

// Producer starts a producer that sends each message once, to the queue that the message names.
func Producer(t testing.TB, namesrvAddr string, options ...producer.Option) rocketmq.Producer {
	t.Helper()
	client, err := rocketmq.NewProducer(append([]producer.Option{
		producer.WithNameServer([]string{namesrvAddr}),
		producer.WithInstanceName(scenario.Name("producer")),
		producer.WithQueueSelector(producer.NewManualQueueSelector()),
		producer.WithSendMsgTimeout(scenario.Patience),
		producer.WithRetry(0),
	}, options...)...)
	require.NoError(t, err)
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Shutdown() })
	return client
}

// Queue names a queue of the default broker.
func Queue(topic string, queue int) *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: topic, BrokerName: BrokerName, QueueId: queue}
}

// Message makes a message for one queue.
func Message(topic string, queue int, body string) *primitive.Message {
	message := primitive.NewMessage(topic, []byte(body))
	message.Queue = Queue(topic, queue)
	return message
}

// SendSync sends one message, or several as a batch, and requires that the broker stored them.
func SendSync(t testing.TB, client rocketmq.Producer, messages ...*primitive.Message) *primitive.SendResult {
	t.Helper()
	result, err := client.SendSync(scenario.Context(t), messages...)
	require.NoError(t, err)
	require.Equal(t, primitive.SendOK, result.Status)
	return result
}

// Bodies lists the messages' bodies.
func Bodies(messages []*primitive.MessageExt) []string {
	bodies := make([]string, len(messages))
	for i, message := range messages {
		bodies[i] = string(message.Body)
	}
	return bodies
}

// A Subscription describes a push consumer. Without a group it gets a new one.
type Subscription struct {
	Group, Topic, Tags string
	// SQL is an SQL92 condition, in place of Tags.
	SQL     string
	Options []consumer.Option
}

func consumerOptions(namesrvAddr, group string) []consumer.Option {
	if group == "" {
		group = scenario.Name("group")
	}
	return []consumer.Option{
		consumer.WithNameServer([]string{namesrvAddr}),
		consumer.WithInstance(scenario.Name("consumer")),
		consumer.WithGroupName(group),
		consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset),
	}
}

// Push starts a push consumer at its group's offsets, or else at the oldest message.
func Push(t testing.TB, namesrvAddr string, subscription Subscription, deliver func(*primitive.MessageExt)) rocketmq.PushConsumer {
	t.Helper()
	client, err := rocketmq.NewPushConsumer(append(consumerOptions(namesrvAddr, subscription.Group), subscription.Options...)...)
	require.NoError(t, err)
	selector := consumer.MessageSelector{Type: consumer.TAG, Expression: subscription.Tags}
	if subscription.SQL != "" {
		selector = consumer.MessageSelector{Type: consumer.SQL92, Expression: subscription.SQL}
	}
	require.NoError(t, client.Subscribe(subscription.Topic, selector,
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			for _, message := range messages {
				deliver(message)
			}
			return consumer.ConsumeSuccess, nil
		}))
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Shutdown() })
	return client
}

// Subscribe starts a push consumer and returns a function that takes its next messages, in the
// order of their delivery.
func Subscribe(t testing.TB, namesrvAddr string, subscription Subscription) (take func(count int) []*primitive.MessageExt) {
	t.Helper()
	delivered := make(chan *primitive.MessageExt)
	Push(t, namesrvAddr, subscription, func(message *primitive.MessageExt) {
		select {
		case delivered <- message:
		case <-t.Context().Done():
		}
	})
	return func(count int) []*primitive.MessageExt {
		t.Helper()
		messages := make([]*primitive.MessageExt, count)
		for i := range messages {
			messages[i] = scenario.Receive(t, fmt.Sprintf("message %d of %d", i+1, count), delivered)
		}
		return messages
	}
}

// PullConsumer starts a pull consumer that subscribes to a topic.
func PullConsumer(t testing.TB, namesrvAddr, group, topic string) rocketmq.PullConsumer {
	t.Helper()
	client, err := rocketmq.NewPullConsumer(consumerOptions(namesrvAddr, group)...)
	require.NoError(t, err)
	require.NoError(t, client.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: "*"}))
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Shutdown() })
	return client
}
