package kafkatest

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// A Conn sends requests exactly as given: at their own version, once, with no retry.
type Conn struct {
	*scenario.Socket
	t              testing.TB
	sent, received int32
}

// Dial connects until the test ends.
func Dial(t testing.TB, addr string) *Conn {
	t.Helper()
	return &Conn{Socket: scenario.Dial(t, addr), t: t}
}

// Encode returns a request's whole frame.
func Encode(request kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("compat")).AppendRequest(nil, request, correlationID)
}

// Send does not wait for the response.
func (c *Conn) Send(request kmsg.Request) {
	c.t.Helper()
	c.sent++
	c.Write(Encode(request, c.sent))
}

// Receive reads the response to the oldest request that is still unanswered.
func (c *Conn) Receive(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.received++
	reader := kbin.Reader{Src: c.ReadFrame()}
	require.Equal(c.t, c.received, reader.Int32(), "correlation id")
	if request.IsFlexible() && request.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&reader)
	}
	response := request.ResponseKind()
	require.NoError(c.t, response.ReadFrom(reader.Src))
	return response
}

// Call sends a request and returns its response.
func Call[Response kmsg.Response](c *Conn, request kmsg.Request) Response {
	c.t.Helper()
	c.Send(request)
	return c.Receive(request).(Response)
}

// Produce sends one batch to partition 0 and returns the offset or the error that it got.
func (c *Conn) Produce(topic string, batch []byte) (int64, error) {
	c.t.Helper()
	result := Call[*kmsg.ProduceResponse](c, ProduceRequest(topic, batch)).Topics[0].Partitions[0]
	return result.BaseOffset, kerr.ErrorForCode(result.ErrorCode)
}

// Fetch returns what a request gets for its one partition.
func (c *Conn) Fetch(request *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	c.t.Helper()
	return Call[*kmsg.FetchResponse](c, request).Topics[0].Partitions[0]
}

// ProduceRequest asks all replicas to store a batch in partition 0.
func ProduceRequest(topic string, batch []byte) *kmsg.ProduceRequest {
	request := kmsg.NewPtrProduceRequest()
	request.Version, request.Acks, request.TimeoutMillis = 9, -1, 30_000
	request.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}}
	return request
}

// FetchRequest asks for up to 1 MiB of partition 0, without waiting.
func FetchRequest(topic string, offset int64) *kmsg.FetchRequest {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes = offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes = 12, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return request
}

// Batch builds an uncompressed batch with no producer id. Seal encodes it.
func Batch(values ...string) kmsg.RecordBatch {
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1),
	}
	for i, value := range values {
		record := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // A zero length takes one byte.
		batch.Records = record.AppendTo(batch.Records)
	}
	return batch
}

// Seal encodes a batch with a correct length and checksum, whatever else is wrong with it.
func Seal(batch kmsg.RecordBatch) []byte {
	const lengthAt, checksumAt = 8, 17
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthAt-4))
	binary.BigEndian.PutUint32(raw[checksumAt:], crc32.Checksum(raw[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

// BatchOffsets lists the first offset of each whole batch in a fetch's records. The real Kafka
// may end them with part of a batch.
func BatchOffsets(records []byte) []int64 {
	var offsets []int64
	for {
		var batch kmsg.RecordBatch
		if batch.ReadFrom(records) != nil {
			return offsets
		}
		offsets = append(offsets, batch.FirstOffset)
		records = records[12+batch.Length:]
	}
}
