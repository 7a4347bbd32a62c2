package scenarios

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

const largeEuropean = "region IN ('eu', 'uk') AND amount > 100"

// sendFilteredOrders sends two matches of largeEuropean, tagged Paid, each followed by a long run of
// others. It returns the matches' bodies and how many messages it sent.
func sendFilteredOrders(t *testing.T, producer rocketmq.Producer, topic, label string) (matches []string, count int64) {
	order := func(body, tag, region, amount string) *primitive.Message {
		message := rocketmqtest.Message(topic, 0, body).WithTag(tag)
		message.WithProperty("region", region)
		message.WithProperty("amount", amount)
		return message
	}
	for _, region := range []string{"eu", "uk"} {
		matches = append(matches, label+" "+region)
		rocketmqtest.SendSync(t, producer, order(label+" "+region, "Paid", region, "101"))
		var others []*primitive.Message
		for range 750 {
			others = append(others, order("small", "Unpaid", region, "100"), order("abroad", "", "us", "101"),
				order("no integer", "Unpaid", region, "101.5"), order("no amount", "paid", region, ""))
		}
		for batch := range slices.Chunk(others, 500) {
			rocketmqtest.SendSync(t, producer, batch...)
		}
		count += 1 + int64(len(others))
	}
	return matches, count
}

// Each group is away during the kill, because the Go client takes 30 s to send a restarted broker its heartbeat.
func TestRocketMQFiltersSkipLongRangesAcrossAKill(t *testing.T) {
	t.Parallel()
	var target harness.Target
	restart := func() {}
	if harness.IsStock() {
		target = harness.RocketMQ(t)
	} else {
		broker := harness.StartTwinMQ(t, "--segment-size", "32MiB")
		target, restart = broker.Target, func() { broker.Kill(); broker.Start() }
	}
	topic := rocketmqtest.NewTopic(t, target, 1)
	subscriptions := []rocketmqtest.Subscription{{Tags: "Paid || Sent"}, {SQL: largeEuropean}, {SQL: "TAGS = 'Paid' AND amount IS NOT NULL"}}
	for index := range subscriptions {
		subscriptions[index].Topic, subscriptions[index].Group = topic, scenario.Name("group")
	}
	var end int64
	for round, label := range []string{"before", "after"} {
		if round > 0 {
			restart()
		}
		matches, count := sendFilteredOrders(t, rocketmqtest.Producer(t, target.NamesrvAddr), topic, label)
		end += count
		conn := rocketmqtest.Dial(t, target.BrokerAddr)
		for _, subscription := range subscriptions {
			delivered := make(chan string, end)
			member := rocketmqtest.Push(t, target.NamesrvAddr, subscription, func(message *primitive.MessageExt) { delivered <- string(message.Body) })
			got := []string{scenario.Receive(t, "a match", delivered), scenario.Receive(t, "another match", delivered)}
			require.ElementsMatch(t, matches, got, "%+v", subscription)
			scenario.Eventually(t, func() error {
				// A client commits past a skipped tail only if it has nothing in hand when it hears of it.
				if offset := conn.Offset(rocketmqtest.QueryOffset, subscription.Group, topic, 0); offset <= end-count/2 {
					return fmt.Errorf("%s has committed %d of %d", subscription.Group, offset, end)
				}
				return nil
			})
			require.NoError(t, member.Shutdown())
			require.Empty(t, delivered)
		}
	}
}

// This client's pulls call the condition a tag, for which the real broker skips every message.
func TestRocketMQPullConsumerWithSQL(t *testing.T) {
	target := twinMQ(t).Target
	topic := rocketmqtest.NewTopic(t, target, 1)
	matches, _ := sendFilteredOrders(t, rocketmqtest.Producer(t, target.NamesrvAddr), topic, "pulled")
	client, err := rocketmq.NewPullConsumer(consumer.WithNameServer([]string{target.NamesrvAddr}), consumer.WithInstance(scenario.Name("consumer")),
		consumer.WithGroupName(scenario.Name("group")), consumer.WithConsumeFromWhere(consumer.ConsumeFromFirstOffset))
	require.NoError(t, err)
	require.NoError(t, client.Subscribe(topic, consumer.MessageSelector{Type: consumer.SQL92, Expression: largeEuropean}))
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Shutdown() })
	var got []string
	for len(got) < len(matches) {
		polled, err := client.Poll(scenario.Context(t), scenario.Patience)
		require.NoError(t, err)
		got = append(got, rocketmqtest.Bodies(polled.GetMsgList())...)
		client.ACK(context.Background(), polled, consumer.ConsumeSuccess)
	}
	require.Equal(t, matches, got)
}

func TestRocketMQFiltersSeeKafkaHeaders(t *testing.T) {
	target := twinMQ(t).Target
	topic := rocketmqtest.NewTopic(t, target, 1)
	// Compressed batches, with a match in the middle of one and at the very end.
	const count = 100_000
	records := make([]*kgo.Record, count)
	for index := range records {
		tag, amount := "Unpaid", "7"
		if index == 54_321 || index == count-1 {
			tag, amount = "Paid", "250"
		}
		records[index] = &kgo.Record{Topic: topic, Value: []byte(strconv.Itoa(index)), Headers: []kgo.RecordHeader{
			{Key: "twinmq-tag", Value: []byte(tag)}, {Key: "region", Value: []byte("eu")}, {Key: "amount", Value: []byte(amount)},
		}}
	}
	kafkatest.Produce(t, target.KafkaAddr, records, kgo.MaxBufferedRecords(count))
	for _, subscription := range []rocketmqtest.Subscription{{Tags: "Paid"}, {SQL: largeEuropean}, {SQL: "TAGS IN ('Paid')"}} {
		subscription.Topic = topic
		require.ElementsMatch(t, []string{"54321", "99999"}, rocketmqtest.Bodies(rocketmqtest.Subscribe(t, target.NamesrvAddr, subscription)(2)))
	}
}

// A delayed message is stored a second time when it is due, and must take its tag mask along.
func TestRocketMQFiltersSeeDelayedMessages(t *testing.T) {
	target := rocketMQBroker(t)
	topic, producer := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Producer(t, target.NamesrvAddr)
	for _, tag := range []string{"Unpaid", "Paid"} {
		rocketmqtest.SendSync(t, producer, rocketmqtest.Message(topic, 0, tag).WithTag(tag).WithDelayTimeLevel(1))
	}
	take := rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic, SQL: "TAGS = 'Paid'"})
	require.Equal(t, []string{"Paid"}, rocketmqtest.Bodies(take(1)))
}
