package scenarios

import (
	"context"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// kafkaGoWriter sends each message at once, to the partition that the message names.
func kafkaGoWriter(t *testing.T, addr, topic string) *kafka.Writer {
	transport := new(kafka.Transport)
	writer := &kafka.Writer{
		Addr: kafka.TCP(addr), Topic: topic, RequiredAcks: kafka.RequireAll, BatchSize: 1, Transport: transport,
		Balancer: kafka.BalancerFunc(func(message kafka.Message, _ ...int) int { return message.Partition }),
	}
	t.Cleanup(func() {
		assert.NoError(t, writer.Close())
		transport.CloseIdleConnections()
	})
	return writer
}

func TestKafkaGoGroup(t *testing.T) {
	addr := kafkaBroker(t)
	topic, group := kafkatest.NewTopic(t, addr, groupPartitions), scenario.Name("group")
	writer := kafkaGoWriter(t, addr, topic)
	runMembership(t, groupClient{
		produce: func(partition int32, value string) {
			require.NoError(t, writer.WriteMessages(scenario.Context(t), kafka.Message{Partition: int(partition), Value: []byte(value)}))
		},
		join: func(deliver func(string)) func() {
			reader := kafka.NewReader(kafka.ReaderConfig{
				Brokers: []string{addr}, GroupID: group, Topic: topic, MaxWait: 500 * time.Millisecond, JoinGroupBackoff: 100 * time.Millisecond,
				HeartbeatInterval: heartbeatInterval, SessionTimeout: sessionTimeout, RebalanceTimeout: rebalanceTimeout,
			})
			return inBackground(func(ctx context.Context) {
				for ctx.Err() == nil {
					message, err := reader.FetchMessage(ctx)
					if err == nil {
						// A rebalance may refuse a commit; the offsets are checked once the group is stable.
						err = reader.CommitMessages(ctx, message)
						deliver(string(message.Value))
					}
					if err != nil && ctx.Err() == nil {
						t.Logf("reading on after: %v", err)
					}
				}
				assert.NoError(t, reader.Close())
			})
		},
		committed: func(partition int32) int64 { return kafkatest.Committed(t, addr, group, topic, partition) },
	})
}

// kafka-go frames snappy as Java does, where franz-go sends it raw.
func TestKafkaGoCodecs(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{addr}, Topic: topic, MaxWait: 500 * time.Millisecond})
	defer func() { assert.NoError(t, reader.Close()) }()
	for offset, codec := range []kafka.Compression{0, kafka.Gzip, kafka.Snappy, kafka.Lz4, kafka.Zstd} {
		writer := kafkaGoWriter(t, addr, topic)
		writer.Compression = codec
		value := compressible(codec.String())
		require.NoError(t, writer.WriteMessages(scenario.Context(t), kafka.Message{Value: []byte(value)}), codec)
		message, err := reader.ReadMessage(scenario.Context(t))
		require.NoError(t, err)
		require.Equal(t, value, string(message.Value))
		require.EqualValues(t, offset, message.Offset)
	}
}
