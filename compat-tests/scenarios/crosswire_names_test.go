package scenarios

import (
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestDotIsPercentInTopicsAndGroups(t *testing.T) {
	broker := twinMQ(t)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders.v1", 1)
	kafkatest.Produce(t, broker.KafkaAddr, kafkatest.Records("orders.v1", "a", "b"))
	sent := rocketmqtest.SendSync(t, rocketmqtest.Producer(t, broker.NamesrvAddr), rocketmqtest.Message("orders%v1", 0, "c"))
	require.EqualValues(t, 2, sent.QueueOffset)
	require.Contains(t, rocketMQTopics(t, broker.NamesrvAddr), "orders%v1")

	rocketmqtest.Dial(t, broker.BrokerAddr).Expect(rocketmqtest.Success, rocketmqtest.Commit("bill%eu", "orders%v1", 1))
	member := franzMember(t, broker.KafkaAddr, "bill.eu", "orders.v1")
	require.Equal(t, []string{"b", "c"}, kafkatest.Values(kafkatest.Poll(t, member, 2)))

	kafkatest.Commit(t, broker.KafkaAddr, "ship.eu", "orders.v1", 0, 2)
	resumed := rocketmqtest.Subscribe(t, broker.NamesrvAddr, rocketmqtest.Subscription{Group: "ship%eu", Topic: "orders%v1", Options: orderly})(1)[0]
	require.Equal(t, "c", string(resumed.Body))
	require.Equal(t, "orders%v1", resumed.Topic)
	require.True(t, describeTopic(t, broker.KafkaAddr, ".RETRY.ship.eu").IsInternal)
}

func TestRocketMQNamespaceIsAKafkaPrefix(t *testing.T) {
	broker := twinMQ(t)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "prod.orders", 1)
	sender := rocketmqtest.Producer(t, broker.NamesrvAddr, producer.WithNamespace("prod"), producer.WithQueueSelector(producer.NewRoundRobinQueueSelector()))
	rocketmqtest.SendSync(t, sender, primitive.NewMessage("orders", []byte("namespaced")))
	require.Equal(t, []string{"namespaced"}, kafkatest.Values(kafkatest.ReadAll(t, broker.KafkaAddr, "prod.orders", 0)))
}

func TestNameIllegalOnOneWireExistsOnlyOnTheOther(t *testing.T) {
	broker := twinMQ(t)
	long := strings.Repeat("k", 128)
	kafkatest.CreateTopic(t, broker.KafkaAddr, long, 1)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders.v1", 1)
	rocketmqtest.CreateTopic(t, broker.Target, "a|b")

	listed, err := kafkatest.Admin(t, broker.KafkaAddr).ListTopics(scenario.Context(t))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{long, "orders.v1"}, listed.Names())
	require.Error(t, describeTopic(t, broker.KafkaAddr, "a|b").Err)
	require.Error(t, describeTopic(t, broker.KafkaAddr, "orders%v1").Err)

	names, namesrv := rocketMQTopics(t, broker.NamesrvAddr), rocketmqtest.Dial(t, broker.NamesrvAddr)
	require.Contains(t, names, "a|b")
	for _, name := range []string{long, "orders.v1"} {
		require.NotContains(t, names, name)
		namesrv.Expect(rocketmqtest.NoTopic, rocketmqtest.Route(name))
	}
}

func TestKafkaSeesTheLargerQueueCount(t *testing.T) {
	broker := twinMQ(t)
	rocketmqtest.CreateTopic(t, broker.Target, "shrinking", admin.WithReadQueueNums(3), admin.WithWriteQueueNums(1))
	require.Len(t, describeTopic(t, broker.KafkaAddr, "shrinking").Partitions, 3)
	kafkatest.Produce(t, broker.KafkaAddr, []*kgo.Record{{Topic: "shrinking", Partition: 2, Value: []byte("last")}})
	got := rocketmqtest.Subscribe(t, broker.NamesrvAddr, rocketmqtest.Subscription{Topic: "shrinking"})(1)[0]
	require.Equal(t, 2, got.Queue.QueueId)

	rocketmqtest.CreateTopic(t, broker.Target, "growing", admin.WithReadQueueNums(1), admin.WithWriteQueueNums(2))
	require.Len(t, describeTopic(t, broker.KafkaAddr, "growing").Partitions, 2)
}
