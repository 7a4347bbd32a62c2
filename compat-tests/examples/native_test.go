package examples

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// plainRocketMQSender returns a producer that chooses queues itself, and creates topics with one queue each.
func plainRocketMQSender(t *testing.T, broker *harness.TwinMQ, topics ...string) rocketmq.Producer {
	for _, topic := range topics {
		kafkatest.CreateTopic(t, broker.KafkaAddr, topic, 1)
	}
	return rocketmqtest.Producer(t, broker.NamesrvAddr, producer.WithQueueSelector(producer.NewRoundRobinQueueSelector()))
}

func TestRocketMQDelay(t *testing.T) {
	broker := twinMQ(t)
	ctx, sender, began := scenario.Context(t), plainRocketMQSender(t, broker, "orders"), time.Now()

	// BEGIN rocketmq-delay
	byLevel := primitive.NewMessage("orders", []byte("after level 1")).WithDelayTimeLevel(1)
	_, levelErr := sender.SendSync(ctx, byLevel)

	byTimer := primitive.NewMessage("orders", []byte("after 1.5 s"))
	byTimer.WithProperty("TIMER_DELAY_MS", "1500") // or TIMER_DELAY_SEC, TIMER_DELIVER_MS
	_, timerErr := sender.SendSync(ctx, byTimer)
	// END rocketmq-delay

	require.NoError(t, errors.Join(levelErr, timerErr))
	got := rocketmqtest.AwaitMessages(t, broker.Target, "orders", 2)
	require.Equal(t, []string{"after level 1", "after 1.5 s"}, rocketmqtest.Bodies(got))
	require.GreaterOrEqual(t, got[0].StoreTimestamp, began.UnixMilli()+1000)
	require.GreaterOrEqual(t, got[1].StoreTimestamp, began.UnixMilli()+1500)
}

// BEGIN rocketmq-half
type checkout struct {
	charge  func(order string) error
	charged func(order string) bool
}

// ExecuteLocalTransaction runs once the broker holds the half message.
func (c checkout) ExecuteLocalTransaction(m *primitive.Message) primitive.LocalTransactionState {
	if err := c.charge(string(m.Body)); err != nil {
		return primitive.UnkonwnState // the check-back decides
	}
	return primitive.CommitMessageState
}

// CheckLocalTransaction answers the broker's check-back.
func (c checkout) CheckLocalTransaction(m *primitive.MessageExt) primitive.LocalTransactionState {
	if c.charged(string(m.Body)) {
		return primitive.CommitMessageState
	}
	return primitive.RollbackMessageState
}

func (c checkout) start(nameServer string) (rocketmq.TransactionProducer, error) {
	sender, err := rocketmq.NewTransactionProducer(c, producer.WithNameServer([]string{nameServer}),
		producer.WithGroupName("pay"), producer.WithInstanceName("pay"))
	if err != nil {
		return nil, err
	}
	return sender, sender.Start() // then call sender.SendMessageInTransaction
}

// END rocketmq-half

func TestRocketMQHalf(t *testing.T) {
	broker := twinMQ(t, "--half-check-after", "500ms", "--half-check-interval", "500ms")
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", 1)
	sender, err := checkout{
		charge: func(order string) error {
			return map[string]error{"declined": errors.ErrUnsupported, "slow": context.DeadlineExceeded}[order]
		},
		charged: func(order string) bool { return order != "declined" },
	}.start(broker.NamesrvAddr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = sender.Shutdown() })
	for _, order := range []string{"paid", "declined", "slow"} {
		_, err := sender.SendMessageInTransaction(scenario.Context(t), primitive.NewMessage("orders", []byte(order)))
		require.NoError(t, err)
	}
	require.Equal(t, []string{"paid", "slow"}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, broker.Target, "orders", 2)))
}

func TestRocketMQRetry(t *testing.T) {
	broker := twinMQ(t, "--delay-levels", "100ms 100ms 100ms 100ms 100ms")
	sender, nameServer := plainRocketMQSender(t, broker, "orders", ".RETRY.ship"), broker.NamesrvAddr
	rocketmqtest.SendSync(t, sender, primitive.NewMessage("orders", []byte("o-1")))
	ship := func([]byte) error { return errors.New("no such address") }

	// BEGIN rocketmq-retry
	shipper, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{nameServer}),
		consumer.WithGroupName("ship"), consumer.WithInstance("ship"),
		consumer.WithMaxReconsumeTimes(3)) // then to %DLQ%ship
	require.NoError(t, err)
	err = shipper.Subscribe("orders", consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			if ship(messages[0].Body) != nil {
				return consumer.ConsumeRetryLater, nil // comes back through %RETRY%ship
			}
			return consumer.ConsumeSuccess, nil
		})
	require.NoError(t, errors.Join(err, shipper.Start()))
	// END rocketmq-retry

	t.Cleanup(func() { _ = shipper.Shutdown() })
	require.Equal(t, []string{"o-1"}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, broker.Target, "%DLQ%ship", 1)))
	require.Len(t, rocketmqtest.AwaitMessages(t, broker.Target, "%RETRY%ship", 3), 3)
}

func TestRocketMQRequestReply(t *testing.T) {
	broker := twinMQ(t)
	ctx, requester, responder := scenario.Context(t), plainRocketMQSender(t, broker, "quotes"), plainRocketMQSender(t, broker)

	// BEGIN rocketmq-reply
	// The responder's consumer calls this for each message of the topic "quotes".
	respond := func(request *primitive.MessageExt) error {
		reply, err := consumer.CreateReplyMessage(request, nil)
		if err != nil {
			return err
		}
		reply.Body = []byte("1.09")
		_, err = responder.SendSync(ctx, reply)
		return err
	}
	// END rocketmq-reply

	responded := make(chan error, 1)
	rocketmqtest.Push(t, broker.NamesrvAddr, rocketmqtest.Subscription{Topic: "quotes"}, func(m *primitive.MessageExt) { responded <- respond(m) })

	// BEGIN rocketmq-request
	quote, err := requester.Request(ctx, time.Minute, primitive.NewMessage("quotes", []byte("EUR/USD")))
	// END rocketmq-request

	require.NoError(t, errors.Join(err, scenario.Receive(t, "the responder", responded)))
	require.Equal(t, "1.09", string(quote.Body))
}

func TestTraceFromKafka(t *testing.T) {
	broker := twinMQ(t)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", 1)
	nameServers := rocketmqtest.TraceResolver(broker.NamesrvAddr)

	// BEGIN rocketmq-trace
	traced, err := rocketmq.NewProducer(producer.WithNsResolver(nameServers), producer.WithInstanceName("traced"),
		producer.WithTrace(&primitive.TraceConfig{Resolver: nameServers}))
	// END rocketmq-trace

	require.NoError(t, err)
	require.NoError(t, traced.Start())
	t.Cleanup(func() { _ = traced.Shutdown() })
	sent := rocketmqtest.SendSync(t, traced, primitive.NewMessage("orders", []byte("o-1")))
	rocketmqtest.AwaitMessages(t, broker.Target, "RMQ_SYS_TRACE_TOPIC", 1)

	// BEGIN kafka-trace
	reader, err := kgo.NewClient(kgo.SeedBrokers(broker.KafkaAddr), kgo.ConsumeTopics("RMQ_SYS_TRACE_TOPIC"))
	// END kafka-trace

	require.NoError(t, err)
	defer reader.Close()
	require.Contains(t, string(kafkatest.Poll(t, reader, 1)[0].Value), sent.MsgID)
}
