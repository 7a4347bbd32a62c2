package scenarios

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

type delivery struct {
	topic, body string
	retries     int32
}

// failBad starts a consumer that fails every message whose body starts with "bad", and returns a
// function that takes its next deliveries.
func failBad(t *testing.T, target harness.Target, subscription rocketmqtest.Subscription, failure consumer.ConsumeResult) func(int) []delivery {
	t.Helper()
	delivered := make(chan delivery, 100)
	rocketmqtest.Handle(t, target.NamesrvAddr, subscription, func(message *primitive.MessageExt) consumer.ConsumeResult {
		delivered <- delivery{message.Topic, string(message.Body), message.ReconsumeTimes}
		if strings.HasPrefix(string(message.Body), "bad") {
			return failure
		}
		return consumer.ConsumeSuccess
	})
	return func(count int) (got []delivery) {
		t.Helper()
		for range count {
			got = append(got, scenario.Receive(t, "a delivery", delivered))
		}
		return got
	}
}

func TestRocketMQRetriesOneMemberOfABatch(t *testing.T) {
	target, _ := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.NewRetryingGroup(t, target)
	bad := rocketmqtest.Message(topic, 0, "bad").WithTag("Paid").WithKeys([]string{"o-1"})
	bad.WithProperty("region", "eu")
	sent := rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr),
		rocketmqtest.Message(topic, 0, "first"), bad, rocketmqtest.Message(topic, 0, "third"))

	began := time.Now()
	take := failBad(t, target, rocketmqtest.Subscription{
		Group: group, Topic: topic, Options: []consumer.Option{consumer.WithMaxReconsumeTimes(2)},
	}, consumer.ConsumeRetryLater)
	require.ElementsMatch(t, []delivery{{topic, "first", 0}, {topic, "bad", 0}, {topic, "third", 0}, {topic, "bad", 1}, {topic, "bad", 2}}, take(5))
	require.GreaterOrEqual(t, time.Since(began), 2*time.Second-2*time.Millisecond, "each retry waits for its level")

	dead := rocketmqtest.AwaitMessages(t, target, "%DLQ%"+group, 1)
	require.Equal(t, []string{"bad"}, rocketmqtest.Bodies(dead))
	require.EqualValues(t, 3, dead[0].ReconsumeTimes)
	for name, want := range map[string]string{
		"TAGS": "Paid", "KEYS": bad.GetKeys(), "region": "eu", "RETRY_TOPIC": topic, "ORIGIN_MESSAGE_ID": strings.Split(sent.OffsetMsgID, ",")[1],
	} {
		require.Equal(t, want, dead[0].GetProperty(name), name)
	}
	require.Len(t, rocketmqtest.AwaitMessages(t, target, "%RETRY%"+group, 2), 2)
}

func TestRocketMQOrderedConsumerDeadLettersAndGoesOn(t *testing.T) {
	target, _ := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.NewRetryingGroup(t, target)
	producer := rocketmqtest.Producer(t, target.NamesrvAddr)
	for _, body := range []string{"first", "bad", "third"} {
		rocketmqtest.SendSync(t, producer, rocketmqtest.Message(topic, 0, body))
	}
	take := failBad(t, target, rocketmqtest.Subscription{Group: group, Topic: topic, Options: []consumer.Option{
		consumer.WithConsumerOrder(true), consumer.WithMaxReconsumeTimes(1), consumer.WithSuspendCurrentQueueTimeMillis(10 * time.Millisecond),
	}}, consumer.SuspendCurrentQueueAMoment)
	require.Equal(t, []delivery{{topic, "first", 0}, {topic, "bad", 0}, {topic, "bad", 1}, {topic, "bad", 2}, {topic, "third", 0}}, take(5))
	require.Equal(t, []string{"bad"}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, "%DLQ%"+group, 1)))
}

func TestRocketMQRetryAcrossAKill(t *testing.T) {
	const sendBack = 36
	target, restart := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.NewRetryingGroup(t, target)
	body := compressible("bad")
	rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr), rocketmqtest.Message(topic, 0, body))
	// A client does not tell when its send-back has been stored, so this one is made by hand.
	conn, id := rocketmqtest.Dial(t, target.BrokerAddr), rocketmqtest.AwaitMessages(t, target, topic, 1)[0].CommitLogOffset
	conn.Expect(rocketmqtest.Success, rocketmqtest.Command{Code: sendBack, Fields: rocketmqtest.Fields{
		"group": group, "offset": strconv.FormatInt(id, 10), "delayLevel": "5", "maxReconsumeTimes": "1",
	}})
	conn.Expect(rocketmqtest.Success, rocketmqtest.Commit(group, topic, 1))
	restart()

	take := failBad(t, target, rocketmqtest.Subscription{
		Group: group, Topic: topic, Options: []consumer.Option{consumer.WithMaxReconsumeTimes(1)},
	}, consumer.ConsumeRetryLater)
	require.Equal(t, []delivery{{topic, body, 1}}, take(1))
	require.Equal(t, []string{body}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, "%DLQ%"+group, 1)))
	require.Len(t, rocketmqtest.AwaitMessages(t, target, "%RETRY%"+group, 1), 1)
}

// This is what a client does when its send-back fails.
func TestRocketMQSendsToTheRetryTopic(t *testing.T) {
	target, _ := hurriedRocketMQ(t)
	group, conn := rocketmqtest.NewRetryingGroup(t, target), rocketmqtest.Dial(t, target.BrokerAddr)
	for _, retries := range []string{"2", "3"} {
		request := rocketmqtest.Send("%RETRY%"+group, []byte("retry "+retries))
		request.Fields["reconsumeTimes"], request.Fields["maxReconsumeTimes"] = retries, "2"
		request.Fields["properties"] = "DELAY\x013\x02TRAN_MSG\x01false\x02RETRY_TOPIC\x01orders"
		conn.Expect(rocketmqtest.Success, request)
	}
	require.Equal(t, []string{"retry 3"}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, "%DLQ%"+group, 1)))
	require.Equal(t, []string{"retry 2"}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, "%RETRY%"+group, 1)))
}

func TestKafkaRecordIsDeadLetteredWholeByARocketMQConsumer(t *testing.T) {
	harness.SkipOnStock(t)
	target, _ := hurriedRocketMQ(t)
	topic, group := kafkatest.NewTopic(t, target.KafkaAddr, 1), rocketmqtest.NewRetryingGroup(t, target)
	records := kafkatest.Records(topic, "first", "bad\x00\xff", "third")
	records[1].Key, records[1].Headers = []byte{0, 1, 2}, []kgo.RecordHeader{
		{Key: "signature", Value: []byte{1, 2, 0xFF}}, {Key: "signature", Value: nil}, {Key: "DELAY", Value: []byte("18")},
		{Key: "large", Value: []byte(strings.Repeat("\xfe", 40_000))},
	}
	kafkatest.Produce(t, target.KafkaAddr, records, kgo.ProducerBatchCompression(kgo.ZstdCompression()))

	take := failBad(t, target, rocketmqtest.Subscription{
		Group: group, Topic: topic, Options: []consumer.Option{consumer.WithMaxReconsumeTimes(1)},
	}, consumer.ConsumeRetryLater)
	require.Contains(t, take(4), delivery{topic, "bad\x00\xff", 1})
	rocketmqtest.AwaitMessages(t, target, "%DLQ%"+group, 1)

	dead := kafkatest.ReadAll(t, target.KafkaAddr, ".DLQ."+group, 0)
	require.Equal(t, []string{"bad\x00\xff"}, kafkatest.Values(dead))
	require.Equal(t, records[1].Key, dead[0].Key)
	var own []kgo.RecordHeader
	for _, header := range dead[0].Headers {
		if !strings.HasPrefix(header.Key, "twinmq-") {
			own = append(own, header)
		}
	}
	require.Equal(t, records[1].Headers, own)
	require.Contains(t, dead[0].Headers, kgo.RecordHeader{Key: "twinmq-origin-topic", Value: []byte(topic)})
}
