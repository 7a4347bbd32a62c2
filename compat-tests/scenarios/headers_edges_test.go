package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// headerRun is a broker with the topic "orders". It sends each batch once, exactly as given.
type headerRun struct {
	*harness.TwinMQ
	t *testing.T
}

func startHeaderRun(t *testing.T, flags ...string) headerRun {
	broker := twinMQ(t, flags...)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", 2)
	return headerRun{broker, t}
}

func batchOfRecords(records ...*kgo.Record) kmsg.RecordBatch {
	batch := kafkatest.Batch()
	batch.NumRecords, batch.LastOffsetDelta = int32(len(records)), int32(len(records)-1)
	for i, record := range records {
		encoded := kmsg.Record{OffsetDelta: int32(i), Key: record.Key, Value: record.Value}
		for _, header := range record.Headers {
			encoded.Headers = append(encoded.Headers, kmsg.Header(header))
		}
		encoded.Length = int32(len(encoded.AppendTo(nil)) - 1) // A zero length takes one byte.
		batch.Records = encoded.AppendTo(batch.Records)
	}
	return batch
}

func (r headerRun) tryBatch(to *kgo.Record, batch kmsg.RecordBatch) (offset int64, err error) {
	r.t.Helper()
	conn := kafkatest.Dial(r.t, r.KafkaAddr)
	defer conn.Close()
	r.describe(to.Topic)
	request := kafkatest.ProduceRequest(to.Topic, kafkatest.Seal(batch))
	request.Topics[0].Partitions[0].Partition = to.Partition
	result := kafkatest.Call[*kmsg.ProduceResponse](conn, request).Topics[0].Partitions[0]
	if err = kerr.ErrorForCode(result.ErrorCode); err != nil && result.ErrorMessage != nil {
		err = fmt.Errorf("%w %s", err, *result.ErrorMessage)
	}
	return result.BaseOffset, err
}

// send returns the batch's base offset.
func (r headerRun) send(records ...*kgo.Record) int64 {
	r.t.Helper()
	offset, err := r.tryBatch(records[0], batchOfRecords(records...))
	require.NoError(r.t, err)
	return offset
}

// refused requires INVALID_RECORD, with a message that has cause.
func (r headerRun) refused(cause string, records ...*kgo.Record) {
	r.t.Helper()
	_, err := r.tryBatch(records[0], batchOfRecords(records...))
	sent := fmt.Sprintf("%.300q", records[len(records)-1].Headers)
	if assert.ErrorIs(r.t, err, kerr.InvalidRecord, sent) {
		assert.Contains(r.t, strings.ToLower(err.Error()), cause, sent)
	}
}

// describe asks for a topic as a consumer that creates no topics does.
func (r headerRun) describe(topic string) kmsg.MetadataResponseTopic {
	conn := kafkatest.Dial(r.t, r.KafkaAddr)
	defer conn.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Version, request.Topics = 9, []kmsg.MetadataRequestTopic{{Topic: &topic}}
	return kafkatest.Call[*kmsg.MetadataResponse](conn, request).Topics[0]
}

func (r headerRun) await(topic string, want ...string) []*kgo.Record {
	r.t.Helper()
	return headertest.AwaitLog(r.t, r.KafkaAddr, topic, want...)
}

// pass returns once the broker has released all that was due within a delay from now.
func (r headerRun) pass(delay time.Duration) {
	r.t.Helper()
	topic := kafkatest.NewTopic(r.t, r.KafkaAddr, 1)
	r.send(headertest.Timer(topic, "later", delay+time.Millisecond))
	r.await(topic, "later")
}

func (r headerRun) crash() {
	r.Kill()
	r.Start()
}

func order(value string, headers ...string) *kgo.Record {
	return headertest.Record("orders", value, headers...)
}

func TestHeadersThatAreRefused(t *testing.T) {
	r := startHeaderRun(t)
	tooFar := time.Now().Add(367 * 24 * time.Hour)
	refuse := func(cause string, headers ...string) {
		t.Helper()
		r.refused(cause, order("ordinary"), headertest.Timer("orders", "timer", time.Millisecond),
			headertest.Half("orders", "pay", "half"), order("bad", headers...))
	}
	for name, values := range map[string][]string{
		"twinmq-delay-level": {"", "0", "19", "-1", "1.5", "two", "1s", "99999999999999999999"},
		"twinmq-delay":       {"", "30", "0", "1.5", "-1s", "soon", "1 hour", "8785h", "367d", "9999999999999h", "\xff"},
		"twinmq-deliver-at":  {"", "tomorrow", "2030-01-01", "2020-01-01T10:00:00", "1.5", headertest.Milliseconds(tooFar), tooFar.Format(time.RFC3339)},
		"twinmq-action":      {"", "abort", "commit,rollback"},
		"twinmq-half-group":  {"", "no spaces", strings.Repeat("g", 300)},
		"twinmq-tag":         {"", "\xff"},
		"twinmq-dealy":       {"1s"},
		"twinmq-":            {"1"},
	} {
		for _, value := range values {
			refuse(name, "twinmq-id", "o-1", name, value)
		}
		r.refused(name, &kgo.Record{Topic: "orders", Headers: []kgo.RecordHeader{{Key: name}}})
	}
	for _, value := range []string{"", "5", "-1s", "8785h"} {
		refuse("twinmq-check-after", "twinmq-id", "o-1", "twinmq-half-group", "pay", "twinmq-check-after", value)
	}

	refuse("twinmq-delay", "twinmq-delay", "1s", "TwinMQ-Delay", "2s")
	refuse("twinmq-delay-level", "twinmq-delay", "1s", "twinmq-delay-level", "1")
	refuse("twinmq-deliver-at", "twinmq-delay", "1s", "twinmq-deliver-at", "1")
	refuse("twinmq-deliver-at", "twinmq-delay-level", "1", "twinmq-deliver-at", "1")
	refuse("twinmq-id", "twinmq-half-group", "pay")
	refuse("twinmq-check-after", "twinmq-check-after", "1s")
	for _, action := range []string{"commit", "rollback", "cancel"} {
		refuse("twinmq-id", "twinmq-action", action)
		refuse("twinmq-action", "twinmq-action", action, "twinmq-id", "o-1", "twinmq-delay", "1s")
		refuse("twinmq-action", "twinmq-action", action, "twinmq-id", "o-1", "twinmq-half-group", "pay")
	}
	refuse("twinmq-action", "twinmq-action", "commit", "twinmq-action", "rollback", "twinmq-id", "o-1")
	refuse("twinmq-source", "twinmq-source", "orders:0:0")

	// Nothing of those batches was stored: no offset, no timer and no half message.
	r.send(headertest.Action("orders", "commit", "half"))
	r.pass(time.Millisecond)
	require.Zero(t, r.send(order("first")))
	r.await("orders", "first")
}

func TestHeaderNamesIgnoreCase(t *testing.T) {
	r := startHeaderRun(t, "--delay-levels", "1ms")
	r.send(order("level", "TWINMQ-DELAY-LEVEL", "1"), order("twice", "TwinMQ-Delay", "1ms", "twinmq-delay", "1ms"),
		order("half", "TwinMQ-Half-Group", "pay", "TwinMQ-ID", "o-1", "TwinMQ-Check-After", "1h"))
	r.await("orders", "level", "twice")
	r.send(order("", "TwinMQ-Action", "commit", "twinmq-Id", "o-1"))
	for _, record := range r.await("orders", "level", "twice", "half") {
		for _, header := range record.Headers {
			require.Contains(t, []string{"twinmq-id", "twinmq-born-at"}, strings.ToLower(header.Key), "a header of %q", record.Value)
		}
	}
	r.refused("twinmq-delay-level", order("beyond the last level", "twinmq-delay-level", "2"))
}

func TestHeadersAndOffsets(t *testing.T) {
	r := startHeaderRun(t)
	timer := func() *kgo.Record { return headertest.Timer("orders", "timer", time.Hour) }
	action := headertest.Action("orders", "rollback", "none")
	require.EqualValues(t, 0, r.send(timer(), action), "the end of an empty partition")
	require.EqualValues(t, 0, r.send(order("a"), order("b")))
	require.EqualValues(t, 2, r.send(timer(), headertest.Half("orders", "pay", "half"), action))
	require.EqualValues(t, 2, r.send(action))
	require.EqualValues(t, 2, r.send(timer(), order("c"), action, timer(), order("d")))
	r.crash()
	base := r.send(order("e"), timer(), timer())
	r.send(headertest.Action("orders", "commit", "half"))

	var offsets []int64
	for _, record := range r.await("orders", "a", "b", "c", "d", "e", "half") {
		offsets = append(offsets, record.Offset)
	}
	require.Equal(t, []int64{0, 1, 3, 6, base}, offsets[:5])
	require.Greater(t, offsets[5], base)
	for i, message := range consumeAsRocketMQ(t, r.TwinMQ, "orders", len(offsets)) {
		require.Equal(t, offsets[i], message.QueueOffset, "the offset of %q on the other wire", message.Body)
	}
}

func TestHeadersInCompressedBatches(t *testing.T) {
	r := startHeaderRun(t)
	for _, codec := range kafkaCodecs {
		topic := kafkatest.NewTopic(t, r.KafkaAddr, 1)
		first, second, delayed := compressible("first"), compressible("second"), compressible("delayed")
		batch := []*kgo.Record{headertest.Record(topic, first), headertest.Record(topic, delayed, "twinmq-delay", "1ms"), headertest.Record(topic, second)}
		kafkatest.Produce(t, r.KafkaAddr, batch, kgo.ProducerBatchCompression(codec))
		stored := r.await(topic, first, second, delayed)
		require.Equal(t, []int64{batch[0].Offset, batch[2].Offset}, []int64{stored[0].Offset, stored[1].Offset})
	}
}

// A repeat gets its first answer and does nothing, whatever became of its records.
func TestHeadersInRepeatedBatches(t *testing.T) {
	r := startHeaderRun(t, "--delay-levels", "1ms 1ms 1ms")
	r.send(order("consumed"))
	consumed := r.await("orders", "consumed")[0]
	producer := newSequencedProducer(t, r.KafkaAddr)
	sequences := map[string]int32{}
	var repeats []func()
	send := func(records ...*kgo.Record) {
		batch, topic := batchOfRecords(records...), records[0].Topic
		batch.ProducerID, batch.ProducerEpoch, batch.FirstSequence = producer.id, producer.epoch, sequences[topic]
		sequences[topic] += batch.NumRecords
		first, err := r.tryBatch(records[0], batch)
		require.NoError(t, err)
		repeats = append(repeats, func() {
			again, err := r.tryBatch(records[0], batch)
			require.NoError(t, err)
			require.Equal(t, first, again, "the offset for the batch of %q", records[0].Value)
		})
	}
	send(headertest.Timer("orders", "timer", time.Millisecond))
	r.await("orders", "consumed", "timer")
	send(headertest.Half("orders", "pay", "half"), order("ordinary"))
	send(headertest.Action("orders", "commit", "half"))
	send(headertest.Action("orders", "rollback", "sent later"))
	send(headertest.SendBack(".RETRY.ship", consumed))
	send(headertest.SendBack(".DLQ.ship", consumed))
	r.send(headertest.Half("orders", "pay", "sent later"))

	for _, interrupt := range []func(){func() {}, r.crash, func() { r.Stop(); r.Start() }} {
		interrupt()
		for _, repeat := range repeats {
			repeat()
		}
	}
	send(headertest.Action("orders", "commit", "half"), headertest.Action("orders", "commit", "sent later"))
	r.pass(time.Millisecond)
	r.await("orders", "consumed", "timer", "ordinary", "half", "sent later")
	r.await(".RETRY.ship", "consumed")
	r.await(".DLQ.ship", "consumed")

	skipping := batchOfRecords(headertest.Timer("orders", "out of order", time.Millisecond))
	skipping.ProducerID, skipping.ProducerEpoch, skipping.FirstSequence = producer.id, producer.epoch, sequences["orders"]+1
	_, err := r.tryBatch(order(""), skipping)
	require.ErrorIs(t, err, kerr.OutOfOrderSequenceNumber)
}

func TestHeadersInternalTopics(t *testing.T) {
	r := startHeaderRun(t, "--auto-create-topics=false", "--default-partitions", "3")
	for _, topic := range []string{".RETRY.ship", ".DLQ.ship", ".CHECK.pay"} {
		described := r.describe(topic)
		require.Zero(t, described.ErrorCode, topic)
		require.True(t, described.IsInternal, topic)
		require.Len(t, described.Partitions, 1, topic)

		r.send(headertest.Record(topic, "waiting"))
		member := franzMember(t, r.KafkaAddr, scenario.Name("group"), topic, kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
		require.Equal(t, []string{"waiting"}, kafkatest.Values(kafkatest.Poll(t, member, 1)))
	}
	require.False(t, r.describe("orders").IsInternal)
	for _, topic := range []string{"missing", "RETRY.ship", ".retry.ship"} {
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, r.describe(topic).ErrorCode, topic)
	}
}

func TestHeadersNeedTheTopicsPermissions(t *testing.T) {
	r := startHeaderRun(t)
	permit := func(permission int) {
		rocketmqtest.CreateTopic(t, r.Target, "orders", admin.WithPerm(permission), admin.WithReadQueueNums(2), admin.WithWriteQueueNums(2))
	}
	const read, write = 4, 2
	r.send(order("consumed"), headertest.Half("orders", "pay", "half"))
	consumed := r.await("orders", "consumed")[0]

	permit(read)
	_, err := r.tryBatch(consumed, batchOfRecords(headertest.Action("orders", "rollback", "half")))
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)
	r.send(headertest.SendBack(".DLQ.ship", consumed))

	permit(write)
	r.refused("twinmq-source", headertest.SendBack(".DLQ.ship", consumed))
	r.send(headertest.Action("orders", "commit", "half"))

	permit(read | write)
	r.await("orders", "consumed", "half")
	r.await(".DLQ.ship", "consumed")
}
