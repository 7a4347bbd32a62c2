package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestKafkaMalformedFrameClosesOneConnection(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	bystander := kafkatest.Dial(t, addr)
	request := kafkatest.ProduceRequest(topic, kafkatest.Seal(kafkatest.Batch("never stored")))
	whole := kafkatest.Encode(request, 1)
	request.Version = 99
	for name, raw := range map[string][]byte{
		"oversized":            {0x7F, 0xFF, 0xFF, 0xFF, 0, 0, 0, 9, 0, 0, 0, 1},
		"negative length":      {0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 9, 0, 0, 0, 1},
		"HTTP":                 []byte("GET / HTTP/1.1\r\n\r\n"),
		"shorter than headers": scenario.Frame([]byte{0, 0, 0}),
		"unknown API":          scenario.Frame([]byte{0x7F, 0, 0, 0, 0, 0, 0, 1, 0, 0}),
		"unknown version":      kafkatest.Encode(request, 1),
		"body cut short":       scenario.Frame(whole[4 : len(whole)-10]),
		"a billion topics":     scenario.Frame([]byte{0, 3, 0, 1, 0, 0, 0, 1, 0, 0, 0x40, 0, 0, 0}),
	} {
		t.Run(name, func(t *testing.T) {
			socket := scenario.Dial(t, addr)
			socket.Write(raw)
			socket.RequireClosed()
		})
	}
	abandoned := scenario.Dial(t, addr)
	abandoned.Write(whole[:len(whole)-1])
	abandoned.Close()

	requireOffset(t, 0, bystander, topic, kafkatest.Seal(kafkatest.Batch("good")))
	require.Equal(t, []string{"good"}, kafkatest.Values(kafkatest.ReadAll(t, addr, topic, 0)))
}

func TestKafkaTooNewApiVersionsIsAnsweredInVersionZero(t *testing.T) {
	conn := kafkatest.Dial(t, kafkaBroker(t))
	conn.Send(&kmsg.ApiVersionsRequest{Version: 99, ClientSoftwareName: "compat", ClientSoftwareVersion: "1"})
	refusal := conn.Receive(kmsg.NewPtrApiVersionsRequest()).(*kmsg.ApiVersionsResponse)
	require.Equal(t, kerr.UnsupportedVersion.Code, refusal.ErrorCode)
	require.NotEmpty(t, refusal.ApiKeys)
	require.Zero(t, kafkatest.Call[*kmsg.ApiVersionsResponse](conn, kmsg.NewPtrApiVersionsRequest()).ErrorCode)
}

func TestKafkaBadBatchIsRefusedWhole(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	conn := kafkatest.Dial(t, addr)
	spoiled := func(spoil func(*kmsg.RecordBatch)) []byte {
		batch := kafkatest.Batch("a", "b")
		spoil(&batch)
		return kafkatest.Seal(batch)
	}
	good := kafkatest.Seal(kafkatest.Batch("a", "b"))
	flipped := append([]byte(nil), good...)
	flipped[len(flipped)-2] ^= 1
	for _, test := range []struct {
		name  string
		batch []byte
		want  error
	}{
		{"bad CRC", flipped, kerr.CorruptMessage},
		{"two batches", append(good[:len(good):len(good)], good...), kerr.InvalidRecord},
		{"fewer records than declared", spoiled(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 3, 2 }), kerr.InvalidRecord},
		{"offsets that disagree with the count", spoiled(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }), kerr.InvalidRecord},
		{"a control batch", spoiled(func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }), kerr.InvalidRecord},
		{"over the size limit", kafkatest.Seal(kafkatest.Batch(strings.Repeat("x", 1<<20+100))), kerr.MessageTooLarge},
	} {
		_, err := conn.Produce(topic, test.batch)
		assert.Equal(t, test.want, err, test.name)
	}
	_, err := conn.Produce(topic, spoiled(func(b *kmsg.RecordBatch) { b.Attributes = 1 }))
	require.Error(t, err, "records that claim to be gzip")
	requireOffset(t, 0, conn, topic, good)
}

func TestKafkaIllegalTopicIsRefused(t *testing.T) {
	addr := kafkaBroker(t)
	admin, ctx := kafkatest.Admin(t, addr), scenario.Context(t)
	for _, name := range []string{"a b", "../outside", "..", "a%b", "café", strings.Repeat("a", 250)} {
		_, err := admin.CreateTopic(ctx, 1, 1, nil, name)
		require.ErrorIs(t, err, kerr.InvalidTopicException, name)
		request := &kmsg.MetadataRequest{Version: 9, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
		metadata := kafkatest.Call[*kmsg.MetadataResponse](kafkatest.Dial(t, addr), request)
		require.Equal(t, kerr.InvalidTopicException.Code, metadata.Topics[0].ErrorCode, name)
	}
	_, err := admin.CreateTopic(ctx, 0, 1, nil, scenario.Name("topic"))
	require.ErrorIs(t, err, kerr.InvalidPartitions)
}
