package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// kafkaCodecs is indexed by the codec's number on the wire.
var kafkaCodecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

// compressible returns text that every client finds worth compressing.
func compressible(label string) string { return label + strings.Repeat(" and so on", 500) }

func TestKafkaAcks(t *testing.T) {
	addr := kafkaBroker(t)
	for _, acks := range []kgo.Acks{kgo.NoAck(), kgo.LeaderAck(), kgo.AllISRAcks()} {
		topic := kafkatest.NewTopic(t, addr, 1)
		client := kafkatest.Client(t, addr, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite(), kgo.ConsumeTopics(topic))
		require.NoError(t, client.ProduceSync(scenario.Context(t), kafkatest.Records(topic, "a", "b", "c")...).FirstErr())
		require.Equal(t, []string{"a", "b", "c"}, kafkatest.Values(kafkatest.Poll(t, client, 3)))
	}
}

func TestKafkaPipelinedProducesKeepTheirOrder(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	conn := kafkatest.Dial(t, addr)
	unanswered := kafkatest.ProduceRequest(topic, kafkatest.Seal(kafkatest.Batch("acks=0")))
	unanswered.Acks = 0
	conn.Write(kafkatest.Encode(unanswered, -1))
	request := kafkatest.ProduceRequest(topic, kafkatest.Seal(kafkatest.Batch("acks=all")))
	for range 20 {
		conn.Send(request)
	}
	for i := range 20 {
		require.EqualValues(t, 1+i, conn.Receive(request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset)
	}
}

func TestKafkaCodecsAreKept(t *testing.T) {
	addr := kafkaBroker(t)
	for number, codec := range kafkaCodecs {
		topic := kafkatest.NewTopic(t, addr, 1)
		values := []string{compressible("a"), compressible("b"), compressible("c")}
		kafkatest.Produce(t, addr, kafkatest.Records(topic, values...), kgo.ProducerBatchCompression(codec))
		records := kafkatest.ReadAll(t, addr, topic, 0)
		require.Equal(t, values, kafkatest.Values(records))
		require.EqualValues(t, number, records[0].Attrs.CompressionType())
	}
}

func TestKafkaReadsBackExactlyWhatItWrote(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	written := []*kgo.Record{
		{Topic: topic, Key: nil, Value: []byte{}, Timestamp: time.UnixMilli(1_700_000_000_002)},
		{Topic: topic, Key: []byte{}, Value: nil, Timestamp: time.UnixMilli(1_700_000_000_001)},
		{Topic: topic, Key: []byte{0, 0xFF}, Value: []byte{1, 2, 0xFF}, Headers: []kgo.RecordHeader{
			{Key: "twice", Value: []byte("1")}, {Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "twice", Value: []byte("2")},
		}},
	}
	kafkatest.Produce(t, addr, written)
	requireSameRecords(t, written, kafkatest.ReadAll(t, addr, topic, 0))
}

// requireSameRecords tells null from empty.
func requireSameRecords(t *testing.T, want, got []*kgo.Record) {
	t.Helper()
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i].Offset, got[i].Offset)
		require.Equal(t, want[i].Key, got[i].Key, "key %d", i)
		require.Equal(t, want[i].Value, got[i].Value, "value %d", i)
		require.Equal(t, want[i].Timestamp.UnixMilli(), got[i].Timestamp.UnixMilli(), "timestamp %d", i)
		if len(want[i].Headers)+len(got[i].Headers) > 0 {
			require.Equal(t, want[i].Headers, got[i].Headers, "headers %d", i)
		}
	}
}

func TestKafkaLogAppendTime(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1, "message.timestamp.type", "LogAppendTime")
	batch := kafkatest.Batch("a", "b")
	batch.FirstTimestamp, batch.MaxTimestamp = 1000, 1000
	before := time.Now().Truncate(time.Millisecond)
	response := kafkatest.Call[*kmsg.ProduceResponse](kafkatest.Dial(t, addr), kafkatest.ProduceRequest(topic, kafkatest.Seal(batch)))
	appended := time.UnixMilli(response.Topics[0].Partitions[0].LogAppendTime)
	require.WithinRange(t, appended, before, time.Now())

	records := kafkatest.ReadAll(t, addr, topic, 0)
	require.Len(t, records, 2)
	for _, record := range records {
		require.EqualValues(t, 1, record.Attrs.TimestampType())
		require.Equal(t, appended.UnixMilli(), record.Timestamp.UnixMilli())
	}
}

// A sequencedProducer chooses its own sequence numbers, to repeat and skip them.
type sequencedProducer struct {
	id    int64
	epoch int16
}

func newSequencedProducer(t *testing.T, addr string) sequencedProducer {
	t.Helper()
	id, epoch, err := kafkatest.Client(t, addr).ProducerID(scenario.Context(t))
	require.NoError(t, err)
	return sequencedProducer{id, epoch}
}

// batch holds two records.
func (p sequencedProducer) batch(sequence int32) []byte {
	batch := kafkatest.Batch(fmt.Sprint(sequence), fmt.Sprint(sequence+1))
	batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = p.id, p.epoch, sequence
	return kafkatest.Seal(batch)
}

func requireOffset(t *testing.T, want int64, conn *kafkatest.Conn, topic string, batch []byte) {
	t.Helper()
	offset, err := conn.Produce(topic, batch)
	require.NoError(t, err)
	require.Equal(t, want, offset)
}

func TestKafkaIdempotence(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	conn, producer := kafkatest.Dial(t, addr), newSequencedProducer(t, addr)
	for range 2 {
		for sequence := int32(0); sequence < 10; sequence += 2 {
			requireOffset(t, int64(sequence), conn, topic, producer.batch(sequence))
		}
	}
	_, err := conn.Produce(topic, producer.batch(12))
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)

	bumped := sequencedProducer{producer.id, producer.epoch + 1}
	requireOffset(t, 10, conn, topic, bumped.batch(0))
	_, err = conn.Produce(topic, producer.batch(10))
	require.ErrorIs(t, err, kerr.InvalidProducerEpoch)
	require.Len(t, kafkatest.ReadAll(t, addr, topic, 0), 12)
}

func TestKafkaIdempotenceSurvivesRestarts(t *testing.T) {
	broker := twinMQ(t)
	topic := kafkatest.NewTopic(t, broker.KafkaAddr, 1)
	producer := newSequencedProducer(t, broker.KafkaAddr)
	issued := []int64{producer.id}
	requireOffset(t, 0, kafkatest.Dial(t, broker.KafkaAddr), topic, producer.batch(0))

	for round, end := range []func(){broker.Kill, broker.Stop} {
		end()
		broker.Start()
		conn, last := kafkatest.Dial(t, broker.KafkaAddr), int32(2*round)
		requireOffset(t, int64(last), conn, topic, producer.batch(last))
		_, err := conn.Produce(topic, producer.batch(last+4))
		require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
		requireOffset(t, int64(last+2), conn, topic, producer.batch(last+2))

		id := newSequencedProducer(t, broker.KafkaAddr).id
		require.NotContains(t, issued, id)
		issued = append(issued, id)
	}
	require.Equal(t, []string{"0", "1", "2", "3", "4", "5"}, kafkatest.Values(kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0)))
}
