package scenarios

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

var quickChecks = []string{"--half-check-after", "50ms", "--half-check-interval", "100ms", "--half-check-max", "10000"}

// verdictByBody knows nothing at first. Asked back, it does what a message's body says.
type verdictByBody struct{}

func (verdictByBody) ExecuteLocalTransaction(*primitive.Message) primitive.LocalTransactionState {
	return primitive.UnkonwnState
}

func (verdictByBody) CheckLocalTransaction(half *primitive.MessageExt) primitive.LocalTransactionState {
	switch string(half.Body) {
	case "commit":
		return primitive.CommitMessageState
	case "rollback":
		return primitive.RollbackMessageState
	}
	return primitive.UnkonwnState
}

// transactor starts a RocketMQ producer, and sends a half message that it never settles.
func (r headerRun) transactor(group, body string) (client rocketmq.TransactionProducer, id string) {
	client, err := rocketmq.NewTransactionProducer(verdictByBody{},
		producer.WithNameServer([]string{r.NamesrvAddr}), producer.WithGroupName(group), producer.WithInstanceName(scenario.Name("producer")),
		producer.WithQueueSelector(producer.NewManualQueueSelector()), producer.WithSendMsgTimeout(scenario.Patience))
	require.NoError(r.t, err)
	require.NoError(r.t, client.Start())
	r.t.Cleanup(func() { _ = client.Shutdown() })
	result, err := client.SendMessageInTransaction(scenario.Context(r.t), rocketmqtest.Message("orders", 0, body))
	require.NoError(r.t, err)
	return client, result.MsgID
}

func TestHeadersHalfCheckedByRocketMQ(t *testing.T) {
	r := startHeaderRun(t, quickChecks...)
	r.send(headertest.Half("orders", "pay.eu", "rollback"), headertest.Half("orders", "pay.eu", "commit", "twinmq-tag", "Paid"))
	r.crash()
	r.transactor("pay%eu", "undecided")
	r.await("orders", "commit")
	committed := consumeAsRocketMQ(t, r.TwinMQ, "orders", 1)[0]
	require.Equal(t, []string{"commit", "Paid"}, []string{committed.MsgId, committed.GetTags()})

	// A rollback leaves no trace but that its id is free again.
	scenario.Await(t, "whether the id of the other is free", true, func() bool {
		r.send(order("commit", "twinmq-half-group", "pay.eu", "twinmq-id", "rollback"))
		return len(headertest.Log(t, r.KafkaAddr, "orders", 0)) > 1
	})
	require.NotContains(t, kafkatest.Values(headertest.Log(t, r.KafkaAddr, "orders", 0)), "rollback")
}

func TestHeadersSettleARocketMQHalf(t *testing.T) {
	r := startHeaderRun(t, quickChecks...)
	sender, id := r.transactor("pay%eu", "undecided")
	require.NoError(t, sender.Shutdown())
	r.crash()
	check := kafkatest.Poll(t, franzMember(t, r.KafkaAddr, "checker", ".CHECK.pay.eu"), 1)[0]
	require.Equal(t, "undecided", string(check.Value))
	require.Subset(t, headertest.Headers(check), map[string]string{"twinmq-id": id, "twinmq-origin-topic": "orders"})
	r.send(headertest.Action("orders", "commit", id))
	r.await("orders", "undecided")
	require.Equal(t, id, consumeAsRocketMQ(t, r.TwinMQ, "orders", 1)[0].MsgId)
}

// With a listener on each wire, a half message is checked on the one that sent it.
func TestHeadersChecksStayOnTheirWire(t *testing.T) {
	r := startHeaderRun(t, quickChecks...)
	checks := franzGoHeaders(t, r.KafkaAddr).Consume("checker", ".CHECK.pay", false)
	awaitChecks := func(value string, count int) {
		scenario.Await(t, "whether Kafka is asked about "+value, true, func() bool {
			return len(slices.DeleteFunc(kafkatest.Values(checks()), func(got string) bool { return got != value })) >= count
		})
	}
	r.send(headertest.Half("orders", "pay", "undecided"))
	awaitChecks("undecided", 1)
	r.transactor("pay", "commit")
	r.await("orders", "commit")

	r.send(headertest.Half("orders", "pay", "rollback"))
	awaitChecks("rollback", 3)
	r.send(headertest.Action("orders", "commit", "rollback"))
	r.await("orders", "commit", "rollback")
}

func TestHeadersCancelARocketMQDelay(t *testing.T) {
	r := startHeaderRun(t)
	sender := rocketmqtest.Producer(t, r.NamesrvAddr)
	var topic string
	withinDelay(func(delay time.Duration) {
		topic = kafkatest.NewTopic(t, r.KafkaAddr, 1)
		for _, body := range []string{"cancelled", "kept"} {
			message := rocketmqtest.Message(topic, 0, body)
			message.WithProperty("TIMER_DELAY_MS", strconv.FormatInt(delay.Milliseconds(), 10))
			if id := rocketmqtest.SendSync(t, sender, message).MsgID; body == "cancelled" {
				r.send(headertest.Action(topic, "cancel", id))
			}
		}
	})
	r.crash()
	kept := r.await(topic, "kept")[0]
	require.Contains(t, headertest.Headers(kept), "twinmq-born-at")

	r.send(order("forwarded"), headertest.Timer("orders", "from Kafka", time.Millisecond))
	require.Equal(t, []string{"forwarded", "from Kafka"}, rocketmqtest.Bodies(consumeAsRocketMQ(t, r.TwinMQ, "orders", 2)))
}

// A message fails on the Kafka wire, then on the RocketMQ wire until it is dead, with one count.
func TestHeadersRetryContinuesOnRocketMQ(t *testing.T) {
	r := startHeaderRun(t, "--delay-levels", "10ms")
	r.send(order("failing", "twinmq-tag", "Paid", "twinmq-id", "o-1", "region", "eu"))
	r.send(headertest.SendBack(".RETRY.ship.eu", r.await("orders", "failing")[0]))
	kafkatest.Commit(t, r.KafkaAddr, "ship.eu", "orders", 0, 1)
	r.crash()

	deliveries := make(chan *primitive.MessageExt, 16)
	client, err := rocketmq.NewPushConsumer(consumer.WithNameServer([]string{r.NamesrvAddr}), consumer.WithInstance(scenario.Name("consumer")),
		consumer.WithGroupName("ship%eu"), consumer.WithMaxReconsumeTimes(2))
	require.NoError(t, err)
	require.NoError(t, client.Subscribe("orders", consumer.MessageSelector{},
		func(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
			deliveries <- messages[0]
			return consumer.ConsumeRetryLater, nil
		}))
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Shutdown() })
	for times := range int32(2) {
		retry := scenario.Receive(t, "a retry", deliveries)
		require.Equal(t, []any{"orders", "failing", "o-1", "Paid", "eu", times + 1},
			[]any{retry.Topic, string(retry.Body), retry.MsgId, retry.GetTags(), retry.GetProperty("region"), retry.ReconsumeTimes})
	}
	require.Subset(t, headertest.Headers(r.await(".DLQ.ship.eu", "failing")[0]), map[string]string{
		"twinmq-origin-topic": "orders", "twinmq-reconsume-times": "3", "twinmq-id": "o-1", "twinmq-tag": "Paid", "region": "eu",
	})
	require.Equal(t, "2", headertest.Headers(r.await(".RETRY.ship.eu", "failing", "failing")[1])["twinmq-reconsume-times"])
}

func TestHeadersDeadLetterARocketMQMessage(t *testing.T) {
	r := startHeaderRun(t)
	message := rocketmqtest.Message("orders", 0, compressible("hopeless")).WithTag("Paid").WithKeys([]string{"o-1", "u-7"})
	message.Flag = 7
	id := rocketmqtest.SendSync(t, rocketmqtest.Producer(t, r.NamesrvAddr), message).MsgID
	r.send(headertest.SendBack(".DLQ.ship", r.await("orders", compressible("hopeless"))[0]))
	r.crash()
	dead := consumeAsRocketMQ(t, r.TwinMQ, "%DLQ%ship", 1)[0]
	require.Equal(t, []any{compressible("hopeless"), id, "Paid", message.GetKeys(), int32(7), int32(1), "orders"},
		[]any{string(dead.Body), dead.MsgId, dead.GetTags(), dead.GetKeys(), dead.Flag, dead.ReconsumeTimes, dead.GetProperty("RETRY_TOPIC")})
}
