package scenarios

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func saramaConfig(version sarama.KafkaVersion) *sarama.Config {
	config := sarama.NewConfig()
	config.Version = version
	// Before 2.4 sarama is left to send what Version implies, as its old releases do.
	config.ApiVersionsRequest = version.IsAtLeast(sarama.V2_4_0_0)
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.Session.Timeout = sessionTimeout
	config.Consumer.Group.Rebalance.Timeout = rebalanceTimeout
	config.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	return config
}

func saramaProducer(t *testing.T, addr string, config *sarama.Config) sarama.SyncProducer {
	t.Helper()
	producer, err := sarama.NewSyncProducer([]string{addr}, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, producer.Close()) })
	return producer
}

type saramaHandler func(value string)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (deliver saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		deliver(string(message.Value))
	}
	return nil
}

func TestSaramaGroup(t *testing.T) {
	t.Parallel()
	// 1.0 and 2.1 were the defaults of releases that are still deployed.
	for _, version := range []sarama.KafkaVersion{sarama.V1_0_0_0, sarama.V2_1_0_0, sarama.DefaultVersion, sarama.MaxVersion} {
		t.Run(version.String(), func(t *testing.T) {
			addr := kafkaBroker(t)
			topic, group := kafkatest.NewTopic(t, addr, groupPartitions), scenario.Name("group")
			producer := saramaProducer(t, addr, saramaConfig(version))
			runMembership(t, groupClient{
				produce: func(partition int32, value string) {
					_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Partition: partition, Value: sarama.StringEncoder(value)})
					require.NoError(t, err)
				},
				join: func(deliver func(string)) func() {
					member, err := sarama.NewConsumerGroup([]string{addr}, group, saramaConfig(version))
					require.NoError(t, err)
					return inBackground(func(ctx context.Context) {
						for ctx.Err() == nil {
							if err := member.Consume(ctx, []string{topic}, saramaHandler(deliver)); err != nil {
								t.Logf("joining again after: %v", err)
							}
						}
						assert.NoError(t, member.Close())
					})
				},
				committed: func(partition int32) int64 { return kafkatest.Committed(t, addr, group, topic, partition) },
			})
		})
	}
}

func TestSaramaCodecs(t *testing.T) {
	addr := kafkaBroker(t)
	topic := kafkatest.NewTopic(t, addr, 1)
	var want []string
	for codec := sarama.CompressionNone; codec <= sarama.CompressionZSTD; codec++ {
		config := saramaConfig(sarama.DefaultVersion)
		config.Producer.Compression = codec
		config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
		value := compressible(codec.String())
		_, offset, err := saramaProducer(t, addr, config).SendMessage(&sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder(value)})
		require.NoError(t, err, codec)
		require.EqualValues(t, len(want), offset)
		want = append(want, value)
	}

	consumer, err := sarama.NewConsumer([]string{addr}, saramaConfig(sarama.DefaultVersion))
	require.NoError(t, err)
	defer func() { assert.NoError(t, consumer.Close()) }()
	partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
	require.NoError(t, err)
	defer func() { assert.NoError(t, partition.Close()) }()
	for _, value := range want {
		require.Equal(t, value, string(scenario.Receive(t, "a record", partition.Messages()).Value))
	}
}

func TestSaramaAdmin(t *testing.T) {
	addr := kafkaBroker(t)
	admin, err := sarama.NewClusterAdmin([]string{addr}, saramaConfig(sarama.DefaultVersion))
	require.NoError(t, err)
	defer func() { assert.NoError(t, admin.Close()) }()
	topic := scenario.Name("topic")
	summary := func() string {
		topics, err := admin.ListTopics()
		if err != nil {
			return err.Error()
		}
		detail, listed := topics[topic]
		if limit := detail.ConfigEntries["max.message.bytes"]; listed && limit != nil {
			return fmt.Sprintf("%d partitions, limit %s", detail.NumPartitions, *limit)
		}
		return fmt.Sprint("listed: ", listed)
	}

	detail := &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 1, ConfigEntries: map[string]*string{"max.message.bytes": new("5000")}}
	require.NoError(t, admin.CreateTopic(topic, detail, false))
	scenario.Await(t, "the topic", "2 partitions, limit 5000", summary)
	require.NoError(t, admin.CreatePartitions(topic, 3, nil, false))
	require.NoError(t, admin.AlterConfig(sarama.TopicResource, topic, map[string]*string{"max.message.bytes": new("6000")}, false))
	scenario.Await(t, "the topic", "3 partitions, limit 6000", summary)
	require.NoError(t, admin.DeleteTopic(topic))
	scenario.Await(t, "the topic", "listed: false", summary)
}
