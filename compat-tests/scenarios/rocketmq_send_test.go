package scenarios

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestRocketMQSendModes(t *testing.T) {
	target := rocketMQBroker(t)
	topic, producer := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Producer(t, target.NamesrvAddr)
	message := func(body string) *primitive.Message { return rocketmqtest.Message(topic, 0, body) }

	require.Zero(t, rocketmqtest.SendSync(t, producer, message("sync")).QueueOffset)

	answered := make(chan error, 1)
	var async *primitive.SendResult
	require.NoError(t, producer.SendAsync(scenario.Context(t), func(_ context.Context, result *primitive.SendResult, err error) {
		async = result
		answered <- err
	}, message("async")))
	require.NoError(t, scenario.Receive(t, "the callback", answered))
	require.EqualValues(t, 1, async.QueueOffset)

	batch := rocketmqtest.SendSync(t, producer, message("batch 1"), message("batch 2").WithTag("second"), message("batch 3"))
	require.EqualValues(t, 2, batch.QueueOffset)
	rocketmqtest.SendSync(t, producer, message(compressible("compressed")))
	require.NoError(t, producer.SendOneWay(scenario.Context(t), message("one-way")))

	byOffset := make([]*primitive.MessageExt, 7)
	for _, got := range rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic})(len(byOffset)) {
		byOffset[got.QueueOffset] = got
	}
	require.NotContains(t, byOffset, (*primitive.MessageExt)(nil))
	require.Equal(t, []string{"sync", "async", "batch 1", "batch 2", "batch 3", compressible("compressed"), "one-way"}, rocketmqtest.Bodies(byOffset))
	require.Equal(t, []string{byOffset[2].OffsetMsgId, byOffset[3].OffsetMsgId, byOffset[4].OffsetMsgId}, strings.Split(batch.OffsetMsgID, ","))
	require.Equal(t, []string{"", "second", ""}, []string{byOffset[2].GetTags(), byOffset[3].GetTags(), byOffset[4].GetTags()})
	require.NotZero(t, byOffset[5].SysFlag&primitive.FlagCompressed, "a body is served as it was sent")
}

func TestRocketMQReadsBackExactlyWhatItWrote(t *testing.T) {
	target := rocketMQBroker(t)
	topic := rocketmqtest.NewTopic(t, target, 2)
	message := rocketmqtest.Message(topic, 1, "\x00\xffbinary").WithTag("Paid").WithKeys([]string{"o-1", "c-2"})
	message.WithProperty("région", "Île-de-France")
	message.Flag = 42
	before := time.Now().Truncate(time.Millisecond)
	sent := rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr), message)

	got := rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic})(1)[0]
	require.Equal(t, message.Body, got.Body)
	for _, name := range []string{"TAGS", "KEYS", "UNIQ_KEY", "région"} {
		require.Equal(t, message.GetProperty(name), got.GetProperty(name), name)
	}
	require.EqualValues(t, 42, got.Flag)
	require.Equal(t, 1, got.Queue.QueueId)
	require.Equal(t, sent.MsgID, got.MsgId)
	require.Equal(t, sent.OffsetMsgID, got.OffsetMsgId)
	require.Equal(t, target.BrokerAddr, got.StoreHost)
	require.Contains(t, got.BornHost, "127.0.0.1:")
	require.WithinRange(t, time.UnixMilli(got.BornTimestamp), before, time.Now())
	require.WithinRange(t, time.UnixMilli(got.StoreTimestamp), before, time.Now())
}

func TestRocketMQAutoCreation(t *testing.T) {
	target := rocketMQBroker(t)
	topic := scenario.Name("topic")
	rocketmqtest.AwaitRoute(t, target.NamesrvAddr, topic, rocketmqtest.NoTopic)
	rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr), rocketmqtest.Message(topic, 3, "first"))
	rocketmqtest.AwaitRoute(t, target.NamesrvAddr, topic, rocketmqtest.Success)

	queues, err := rocketmqtest.Admin(t, target.NamesrvAddr).FetchPublishMessageQueues(scenario.Context(t), topic)
	require.NoError(t, err)
	require.Len(t, queues, 4)
	require.Equal(t, "first", string(rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic})(1)[0].Body))
}

// Java sends one-letter field names, and can be set to a binary header.
func TestRocketMQHeaderCodecs(t *testing.T) {
	target := rocketMQBroker(t)
	topic, conn := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Dial(t, target.BrokerAddr)
	for offset, binary := range []bool{false, true} {
		conn.Expect(rocketmqtest.Success, rocketmqtest.Command{
			Code: rocketmqtest.SendCompactHeader, Binary: binary, Body: []byte("body"),
			Fields: rocketmqtest.Fields{
				"a": "compat", "b": topic, "c": "TBW102", "d": "4", "e": "0", "f": "0", "g": "1700000000000", "h": "0", "i": "TAGS\x01Paid\x02",
			},
		})
		pull := rocketmqtest.Pull(topic, 0, int64(offset), scenario.Patience)
		pull.Binary = binary
		messages := primitive.DecodeMessage(conn.Expect(rocketmqtest.Success, pull).Body)
		require.Equal(t, []string{"body"}, rocketmqtest.Bodies(messages))
		require.Equal(t, "Paid", messages[0].GetTags())
		require.EqualValues(t, 1_700_000_000_000, messages[0].BornTimestamp)
	}
}

func TestRocketMQPermissions(t *testing.T) {
	target := rocketMQBroker(t)
	readOnly, writeOnly, conn := scenario.Name("topic"), scenario.Name("topic"), rocketmqtest.Dial(t, target.BrokerAddr)
	rocketmqtest.CreateTopic(t, target, writeOnly, admin.WithPerm(2))
	conn.Expect(rocketmqtest.Success, rocketmqtest.Send(writeOnly, []byte("body")))
	conn.Expect(rocketmqtest.NoPermission, rocketmqtest.Pull(writeOnly, 0, 0, 0))

	rocketmqtest.CreateTopic(t, target, readOnly, admin.WithPerm(4))
	queues, err := rocketmqtest.Admin(t, target.NamesrvAddr).FetchPublishMessageQueues(scenario.Context(t), readOnly)
	require.NoError(t, err)
	require.Empty(t, queues)
}
