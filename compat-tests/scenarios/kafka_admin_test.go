package scenarios

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestKafkaTopicLifecycle(t *testing.T) {
	addr := kafkaBroker(t)
	topic, admin, ctx := scenario.Name("topic"), kafkatest.Admin(t, addr), scenario.Context(t)
	partitions := func() int { return len(describeTopic(t, addr, topic).Partitions) }
	validated, err := admin.ValidateCreateTopics(ctx, 2, -1, nil, topic)
	require.NoError(t, errors.Join(err, validated.Error()))
	require.ErrorIs(t, describeTopic(t, addr, topic).Err, kerr.UnknownTopicOrPartition)

	kafkatest.CreateTopic(t, addr, topic, 2)
	firstID := describeTopic(t, addr, topic).ID
	_, err = admin.CreateTopic(ctx, 2, 1, nil, topic)
	require.ErrorIs(t, err, kerr.TopicAlreadyExists)

	resize := func(count int) error {
		resized, err := admin.UpdatePartitions(ctx, count, topic)
		return errors.Join(err, resized.Error())
	}
	require.ErrorIs(t, resize(1), kerr.InvalidPartitions)
	require.NoError(t, resize(3))
	scenario.Await(t, "the number of partitions", 3, partitions)
	kafkatest.Produce(t, addr, []*kgo.Record{{Topic: topic, Partition: 2, Value: []byte("grown")}})
	require.Equal(t, []string{"grown"}, kafkatest.Values(kafkatest.ReadAll(t, addr, topic, 2)))

	_, err = admin.DeleteTopic(ctx, topic)
	require.NoError(t, err)
	scenario.Await(t, "the number of partitions", 0, partitions)
	_, err = admin.DeleteTopic(ctx, topic)
	require.ErrorIs(t, err, kerr.UnknownTopicOrPartition)

	kafkatest.CreateTopic(t, addr, topic, 3)
	require.NotEqual(t, firstID, describeTopic(t, addr, topic).ID)
	require.Empty(t, kafkatest.ReadAll(t, addr, topic, 2))
}

func TestKafkaAutoCreation(t *testing.T) {
	addr := kafkaBroker(t)
	topic := scenario.Name("topic")
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "first"), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1))
	require.Len(t, describeTopic(t, addr, topic).Partitions, 1)
	require.Equal(t, []string{"first"}, kafkatest.Values(kafkatest.ReadAll(t, addr, topic, 0)))
}

// overrides lists the settings that a topic does not take from the defaults.
func overrides(t *testing.T, admin *kadm.Client, topic string) string {
	t.Helper()
	described, err := admin.DescribeTopicConfigs(scenario.Context(t), topic)
	require.NoError(t, err)
	require.NoError(t, described[0].Err)
	set := map[string]string{}
	for _, config := range described[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			set[config.Key] = config.MaybeValue()
		}
	}
	return strings.TrimPrefix(fmt.Sprint(set), "map")
}

func TestKafkaTopicConfigs(t *testing.T) {
	addr := kafkaBroker(t)
	topic, admin, ctx := kafkatest.NewTopic(t, addr, 1, "max.message.bytes", "2000"), kafkatest.Admin(t, addr), scenario.Context(t)
	outcome := func(altered kadm.AlterConfigsResponses, err error) error {
		require.NoError(t, err)
		return altered[0].Err
	}
	set := func(name, value string) []kadm.AlterConfig { return []kadm.AlterConfig{{Name: name, Value: &value}} }
	awaitOverrides := func(want string) {
		t.Helper()
		scenario.Await(t, "what the topic overrides", want, func() string { return overrides(t, admin, topic) })
	}
	conn, large := kafkatest.Dial(t, addr), kafkatest.Seal(kafkatest.Batch(compressible("")))
	_, err := conn.Produce(topic, large)
	require.ErrorIs(t, err, kerr.MessageTooLarge)

	require.NoError(t, outcome(admin.AlterTopicConfigs(ctx, set("message.timestamp.type", "LogAppendTime"), topic)))
	awaitOverrides("[max.message.bytes:2000 message.timestamp.type:LogAppendTime]")
	require.ErrorIs(t, outcome(admin.AlterTopicConfigs(ctx, set("max.message.bytes", "many"), topic)), kerr.InvalidConfig)
	require.ErrorIs(t, outcome(admin.AlterTopicConfigs(ctx, set("no.such.setting", "1"), topic)), kerr.InvalidConfig)

	// The older call replaces all overrides, where the incremental one merges.
	require.NoError(t, outcome(admin.AlterTopicConfigsState(ctx, set("max.message.bytes", "9000"), topic)))
	awaitOverrides("[max.message.bytes:9000]")
	scenario.Eventually(t, func() error {
		_, err := conn.Produce(topic, large)
		return err
	})
	require.NoError(t, outcome(admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "max.message.bytes"}}, topic)))
	awaitOverrides("[]")
}

func TestKafkaDescribeCluster(t *testing.T) {
	addr := kafkaBroker(t)
	client, ctx := kafkatest.Client(t, addr), scenario.Context(t)
	cluster, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, client)
	require.NoError(t, err)
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	require.NoError(t, err)
	require.NotEmpty(t, cluster.ClusterID)
	require.Equal(t, metadata.Cluster, cluster.ClusterID)
	require.Len(t, cluster.Brokers, 1)
	require.Equal(t, cluster.Brokers[0].NodeID, cluster.ControllerID)
	require.Equal(t, addr, fmt.Sprintf("%s:%d", cluster.Brokers[0].Host, cluster.Brokers[0].Port))
}

func TestReplicationFactorRule(t *testing.T) {
	broker := twinMQ(t)
	create := func(topic string) error {
		_, err := kafkatest.Admin(t, broker.KafkaAddr).CreateTopic(scenario.Context(t), 1, 3, map[string]*string{"min.insync.replicas": new("2")}, topic)
		return err
	}
	require.NoError(t, create("lenient"))
	require.Regexp(t, `WARN.*lenient`, broker.Log())
	require.Len(t, describeTopic(t, broker.KafkaAddr, "lenient").Partitions[0].Replicas, 1)
	kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records("lenient", "accepted with acks=all"))

	broker.Stop()
	broker.Flags = append(broker.Flags, "--strict-replication")
	broker.Start()
	require.ErrorIs(t, create("strict"), kerr.InvalidReplicationFactor)
}
