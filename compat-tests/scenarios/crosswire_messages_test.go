package scenarios

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// headers alternate between names and values.
func headers(pairs ...string) []kgo.RecordHeader {
	var list []kgo.RecordHeader
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, kgo.RecordHeader{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return list
}

func headerMap(record *kgo.Record) map[string]string {
	values := map[string]string{}
	for _, header := range record.Headers {
		values[header.Key] = string(header.Value)
	}
	return values
}

// consumeAsRocketMQ reads a one-queue topic with a push consumer, and sorts it by offset.
func consumeAsRocketMQ(t *testing.T, broker *harness.TwinMQ, topic string, count int) []*primitive.MessageExt {
	t.Helper()
	messages := rocketmqtest.Subscribe(t, broker.NamesrvAddr, rocketmqtest.Subscription{Topic: topic})(count)
	slices.SortFunc(messages, func(a, b *primitive.MessageExt) int { return cmp.Compare(a.QueueOffset, b.QueueOffset) })
	return messages
}

func TestKafkaRecordAsRocketMQMessage(t *testing.T) {
	broker := twinMQ(t)
	topic := kafkatest.NewTopic(t, broker.KafkaAddr, 1)
	written := []*kgo.Record{
		{
			Topic: topic, Key: []byte("o-1"), Value: []byte("\x00\xffvalue"), Timestamp: time.UnixMilli(1_700_000_000_123),
			Headers: headers("twinmq-tag", "Paid", "twinmq-id", "ID-1", "region", "eu"),
		},
		{Topic: topic, Key: []byte("o-2"), Value: []byte("keys"), Headers: headers("TwinMQ-Keys", "k1 k2", "TWINMQ-TAG", "Sent")},
		{Topic: topic, Key: []byte("o-3"), Value: nil},
		{Topic: topic, Value: []byte{}},
	}
	kafkatest.Produce(t, broker.KafkaAddr, written)

	got := consumeAsRocketMQ(t, broker, topic, len(written))
	require.Equal(t, []string{"\x00\xffvalue", "keys", "", ""}, rocketmqtest.Bodies(got))
	require.Subset(t, got[0].GetProperties(), map[string]string{"KEYS": "o-1", "TAGS": "Paid", "UNIQ_KEY": "ID-1", "region": "eu"})
	require.EqualValues(t, 1_700_000_000_123, got[0].BornTimestamp)
	require.Subset(t, got[1].GetProperties(), map[string]string{"KEYS": "k1 k2", "TAGS": "Sent"})
	require.Equal(t, "true", got[2].GetProperty("KAFKA_TOMBSTONE"))
	require.NotContains(t, got[3].GetProperties(), "KAFKA_TOMBSTONE")
	for _, empty := range got[2:] {
		require.NotZero(t, empty.SysFlag&primitive.FlagCompressed, "a bare empty body makes Java 4.9 drop the whole pull")
	}

	tagged := rocketmqtest.Subscribe(t, broker.NamesrvAddr, rocketmqtest.Subscription{Topic: topic, Tags: "Sent"})
	require.Equal(t, []string{"keys"}, rocketmqtest.Bodies(tagged(1)))
	requireSameRecords(t, written, kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0))
}

func TestRocketMQMessageAsKafkaRecord(t *testing.T) {
	broker := twinMQ(t)
	topic, producer := rocketmqtest.NewTopic(t, broker.Target, 1), rocketmqtest.Producer(t, broker.NamesrvAddr)
	message := rocketmqtest.Message(topic, 0, "\x00\xffbody").WithTag("Paid")
	message.WithProperty("KEYS", "o-1")
	message.WithProperty("region", "eu")
	sent := rocketmqtest.SendSync(t, producer, message)
	rocketmqtest.SendSync(t, producer, rocketmqtest.Message(topic, 0, "batch 1"), rocketmqtest.Message(topic, 0, "batch 2").WithTag("Sent"))
	rocketmqtest.SendSync(t, producer, rocketmqtest.Message(topic, 0, compressible("zlib")))

	got := kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0)
	require.Equal(t, []string{"\x00\xffbody", "batch 1", "batch 2", compressible("zlib")}, kafkatest.Values(got))
	require.Equal(t, "o-1", string(got[0].Key))
	require.Subset(t, headerMap(got[0]), map[string]string{"twinmq-tag": "Paid", "twinmq-id": sent.MsgID, "region": "eu"})
	require.Nil(t, got[1].Key)
	require.Equal(t, "Sent", headerMap(got[2])["twinmq-tag"])
	for i, native := range consumeAsRocketMQ(t, broker, topic, len(got)) {
		require.Equal(t, native.QueueOffset, got[i].Offset)
		require.Equal(t, native.BornTimestamp, got[i].Timestamp.UnixMilli())
	}
}

func TestCompressedKafkaBatchesAsRocketMQMessages(t *testing.T) {
	broker := twinMQ(t)
	topic := kafkatest.NewTopic(t, broker.KafkaAddr, 1)
	var want []string
	for number, codec := range kafkaCodecs {
		// More records than one pull takes, so that pulls start and end inside batches.
		var values []string
		for i := range 50 {
			values = append(values, compressible(fmt.Sprint(number, "/", i)))
		}
		kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records(topic, values...), kgo.ProducerBatchCompression(codec))
		want = append(want, values...)
	}
	got := consumeAsRocketMQ(t, broker, topic, len(want))
	require.True(t, slices.Equal(want, rocketmqtest.Bodies(got)), "the bodies differ from the values")
	ids := map[string]bool{}
	for _, message := range got {
		ids[message.OffsetMsgId] = true
	}
	require.Len(t, ids, len(want), "each record of a batch needs an id of its own")
}

// The Go client has only zlib, so these bodies are sent the way that Java's client sends them.
func TestCompressedRocketMQBodiesAsKafkaValues(t *testing.T) {
	broker := twinMQ(t)
	topic, conn := rocketmqtest.NewTopic(t, broker.Target, 1), rocketmqtest.Dial(t, broker.BrokerAddr)
	var framed bytes.Buffer
	writer := lz4.NewWriter(&framed)
	_, err := writer.Write([]byte(compressible("lz4")))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)

	for i, body := range [][]byte{framed.Bytes(), encoder.EncodeAll([]byte(compressible("zstd")), nil)} {
		request := rocketmqtest.Send(topic, body)
		request.Fields["sysFlag"] = strconv.Itoa(primitive.FlagCompressed | (i+1)<<8)
		conn.Expect(rocketmqtest.Success, request)
	}
	require.Equal(t, []string{compressible("lz4"), compressible("zstd")}, kafkatest.Values(kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0)))
}

func TestHeadersThatNoPropertyCanHold(t *testing.T) {
	broker := twinMQ(t)
	topic := kafkatest.NewTopic(t, broker.KafkaAddr, 1)
	systemNames := []string{"TAGS", "KEYS", "UNIQ_KEY", "DELAY", "TIMER_DELAY_SEC", "TRAN_MSG", "RETRY_TOPIC", "KAFKA_TOMBSTONE"}
	var impostors []string
	for _, name := range systemNames {
		impostors = append(impostors, name, "forged")
	}
	written := kafkatest.Records(topic, "system names", "separators", "repeated", "too large", "ordinary")
	written[0].Headers = headers(impostors...)
	written[1].Headers = headers("value", "\xff\x02TAGS\x01forged\x02", "name\x01x\x02TAGS", "forged")
	written[1].Key = []byte("\x02DELAY\x01forged\x02")
	written[2].Headers = headers("twice", "1", "twice", "2", "", "nameless")
	written[3].Headers = headers("large", strings.Repeat("x", 40_000))
	written[4].Headers = headers("region", "eu")
	kafkatest.Produce(t, broker.KafkaAddr, written)

	got := consumeAsRocketMQ(t, broker, topic, len(written))
	require.Equal(t, kafkatest.Values(written), rocketmqtest.Bodies(got))
	for _, message := range got {
		for _, name := range systemNames {
			require.NotEqual(t, "forged", message.GetProperty(name), "%s of %q", name, message.Body)
		}
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	require.Equal(t, encode("TAGS")+":"+encode("forged"), got[0].GetProperty("KAFKA_HEADER_0"))
	require.Equal(t, encode(string(written[1].Key)), got[1].GetProperty("KAFKA_KEY"))
	require.Equal(t, "1", got[3].GetProperty("KAFKA_OMITTED"))
	require.Equal(t, "eu", got[4].GetProperty("region"))
	requireSameRecords(t, written, kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0))
}

func TestPropertyCannotPassForABrokerHeader(t *testing.T) {
	broker := twinMQ(t)
	topic := rocketmqtest.NewTopic(t, broker.Target, 1)
	message := rocketmqtest.Message(topic, 0, "body").WithTag("Paid")
	message.WithProperty("twinmq-tag", "forged")
	rocketmqtest.SendSync(t, rocketmqtest.Producer(t, broker.NamesrvAddr), message)

	record := kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0)[0]
	require.Subset(t, headerMap(record), map[string]string{"twinmq-tag": "Paid", "twinmq-property-twinmq-tag": "forged"})
	require.Subset(t, consumeAsRocketMQ(t, broker, topic, 1)[0].GetProperties(), map[string]string{"TAGS": "Paid", "twinmq-tag": "forged"})
}

func TestBadBrokerHeaderFailsItsWholeBatch(t *testing.T) {
	broker := twinMQ(t)
	topic := kafkatest.NewTopic(t, broker.KafkaAddr, 1)
	for _, bad := range [][]kgo.RecordHeader{headers("twinmq-tga", "Paid"), headers("twinmq-tag", "Paid", "twinmq-tag", "Sent")} {
		client, ctx := kafkatest.Client(t, broker.KafkaAddr, kgo.ManualFlushing()), scenario.Context(t)
		var outcome kgo.FirstErrPromise
		client.Produce(ctx, &kgo.Record{Topic: topic, Value: []byte("good")}, outcome.Promise())
		client.Produce(ctx, &kgo.Record{Topic: topic, Headers: bad}, outcome.Promise())
		require.NoError(t, client.Flush(ctx))
		require.ErrorIs(t, outcome.Err(), kerr.InvalidRecord)
	}
	require.Empty(t, kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0))
}

func TestRocketMQBodyAboveKafkasLimitReachesKafkaReaders(t *testing.T) {
	broker := twinMQ(t)
	topic, body := rocketmqtest.NewTopic(t, broker.Target, 1), bytes.Repeat([]byte("body"), 1<<20)
	rocketmqtest.Dial(t, broker.BrokerAddr).Expect(rocketmqtest.Success, rocketmqtest.Send(topic, body))
	require.True(t, bytes.Equal(body, kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0)[0].Value), "the value differs from the body")
}
