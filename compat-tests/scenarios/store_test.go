package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// fillSegments writes about 4 MiB to partition 0, through both wires in turn.
func fillSegments(t *testing.T, broker *harness.TwinMQ, topic string) (values []string) {
	t.Helper()
	producer := kafkatest.Client(t, broker.KafkaAddr, kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	conn := rocketmqtest.Dial(t, broker.BrokerAddr)
	for i := range 40 {
		value := fmt.Sprint(i, strings.Repeat(".", 100_000))
		if i%2 == 0 {
			require.NoError(t, producer.ProduceSync(scenario.Context(t), kafkatest.Records(topic, value)...).FirstErr())
		} else {
			conn.Expect(rocketmqtest.Success, rocketmqtest.Send(topic, []byte(value)))
		}
		values = append(values, value)
	}
	return values
}

func requireOnBothWires(t *testing.T, broker *harness.TwinMQ, topic string, want []string) {
	t.Helper()
	for wire, got := range map[string][]string{
		"Kafka":    kafkatest.Values(kafkatest.ReadAll(t, broker.KafkaAddr, topic, 0)),
		"RocketMQ": rocketmqtest.Bodies(rocketmqtest.Dial(t, broker.BrokerAddr).ReadAll(topic, 0)),
	} {
		require.True(t, slices.Equal(want, got), "the %d messages that %s reads differ from the %d written", len(got), wire, len(want))
	}
}

func segments(t *testing.T, broker *harness.TwinMQ) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(broker.DataDir, "commitlog", strings.Repeat("[0-9]", 20)))
	require.NoError(t, err)
	return paths
}

func TestStateSurvivesRestarts(t *testing.T) {
	broker := twinMQ(t, "--segment-size", "1MiB")
	addr := broker.KafkaAddr
	for _, end := range []func(){broker.Kill, broker.Stop} {
		topic, deleted := kafkatest.NewTopic(t, addr, 2, "max.message.bytes", "500000"), kafkatest.NewTopic(t, addr, 1)
		values := fillSegments(t, broker, topic)
		kafkatest.Commit(t, addr, "ship", topic, 0, 7)
		rocketmqtest.Dial(t, broker.BrokerAddr).Expect(rocketmqtest.Success, rocketmqtest.Commit("bill", topic, 9))
		_, err := kafkatest.Admin(t, addr).DeleteTopic(scenario.Context(t), deleted)
		require.NoError(t, err)
		before := describeTopic(t, addr, topic)

		end()
		broker.Start()
		requireOnBothWires(t, broker, topic, values)
		require.Equal(t, before.ID, describeTopic(t, addr, topic).ID)
		require.Len(t, describeTopic(t, addr, topic).Partitions, 2)
		require.Equal(t, "[max.message.bytes:500000]", overrides(t, kafkatest.Admin(t, addr), topic))
		require.EqualValues(t, 7, kafkatest.Committed(t, addr, "ship", topic, 0))
		require.EqualValues(t, 9, rocketmqtest.Dial(t, broker.BrokerAddr).Offset(rocketmqtest.QueryOffset, "bill", topic, 0))
		require.ErrorIs(t, describeTopic(t, addr, deleted).Err, kerr.UnknownTopicOrPartition)
	}
}

func TestDeletedConsumeQueuesAreRebuilt(t *testing.T) {
	broker := twinMQ(t, "--segment-size", "1MiB")
	topic := kafkatest.NewTopic(t, broker.KafkaAddr, 1)
	var values []string
	for _, end := range []func(){broker.Stop, broker.Kill} {
		values = append(values, fillSegments(t, broker, topic)...)
		end()
		indexes := filepath.Join(broker.DataDir, "consumequeue")
		require.DirExists(t, indexes)
		require.NoError(t, os.RemoveAll(indexes))
		broker.Start()
		requireOnBothWires(t, broker, topic, values)
	}
}

func TestRetentionDeletesSegmentsFromTheFront(t *testing.T) {
	broker := twinMQ(t, "--segment-size", "1MiB")
	addr, keepForAWeek := broker.KafkaAddr, broker.Flags
	topic := kafkatest.NewTopic(t, addr, 1)
	values := fillSegments(t, broker, topic)
	kafkatest.Commit(t, addr, "ship", topic, 0, 7)
	written := segments(t, broker)
	require.Greater(t, len(written), 3)

	broker.Stop()
	broker.Flags = append(slices.Clone(keepForAWeek), "--retention", "1s")
	broker.Start()
	scenario.Await(t, "whether the second segment exists", false, func() bool { return slices.Contains(segments(t, broker), written[1]) })
	require.NoFileExists(t, written[0])

	// What the deleted segments said about the topic and its group must outlive them.
	broker.Kill()
	broker.Flags = keepForAWeek
	broker.Start()
	start, end := kafkatest.Bounds(t, addr, topic, 0)
	require.Positive(t, start)
	require.EqualValues(t, len(values), end)
	require.EqualValues(t, 7, kafkatest.Committed(t, addr, "ship", topic, 0))
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "new"))
	requireOnBothWires(t, broker, topic, append(values[start:], "new"))

	require.Equal(t, kerr.OffsetOutOfRange.Code, kafkatest.Dial(t, addr).Fetch(kafkatest.FetchRequest(topic, 0)).ErrorCode)
	moved := rocketmqtest.Dial(t, broker.BrokerAddr).Expect(rocketmqtest.OffsetMoved, rocketmqtest.Pull(topic, 0, 0, 0))
	require.Equal(t, strconv.FormatInt(start, 10), moved.Fields["nextBeginOffset"])
}
