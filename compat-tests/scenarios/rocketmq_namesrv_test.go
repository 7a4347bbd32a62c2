package scenarios

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func rocketMQTopics(t *testing.T, namesrvAddr string) []string {
	t.Helper()
	list, err := rocketmqtest.Admin(t, namesrvAddr).FetchAllTopicList(scenario.Context(t))
	require.NoError(t, err)
	return list.TopicList
}

// awaitQueues waits until a name server routes a topic's sends to these queues, given as broker/queue.
func awaitQueues(t *testing.T, namesrvAddr, topic string, want ...string) {
	t.Helper()
	scenario.Await(t, "the route at "+namesrvAddr, fmt.Sprint(want), func() string {
		client := rocketmqtest.Admin(t, namesrvAddr) // A new one, because it caches routes.
		defer func() { _ = client.Close() }()
		queues, err := client.FetchPublishMessageQueues(scenario.Context(t), topic)
		if err != nil {
			return err.Error()
		}
		var names []string
		for _, queue := range queues {
			names = append(names, fmt.Sprintf("%s/%d", queue.BrokerName, queue.QueueId))
		}
		slices.Sort(names)
		return fmt.Sprint(names)
	})
}

// This runs alone: while other topics change, the real name server sometimes keeps a stale route.
func TestRocketMQTopicLifecycle(t *testing.T) {
	target := harness.RocketMQ(t)
	topic := rocketmqtest.NewTopic(t, target, 1)
	require.Contains(t, rocketMQTopics(t, target.NamesrvAddr), topic)
	rocketmqtest.CreateTopic(t, target, topic, admin.WithReadQueueNums(2), admin.WithWriteQueueNums(2))
	awaitQueues(t, target.NamesrvAddr, topic, "broker-a/0", "broker-a/1")

	// The real broker may still have a registration in flight that brings the route back.
	client, namesrv := rocketmqtest.Admin(t, target.NamesrvAddr), rocketmqtest.Dial(t, target.NamesrvAddr)
	scenario.Await(t, "the reply code for the route", rocketmqtest.NoTopic, func() int {
		require.NoError(t, client.DeleteTopic(scenario.Context(t), admin.WithTopicDelete(topic), admin.WithBrokerAddrDelete(target.BrokerAddr)))
		return namesrv.Call(rocketmqtest.Route(topic)).Code
	})
	rocketmqtest.Dial(t, target.BrokerAddr).Expect(rocketmqtest.NoTopic, rocketmqtest.Pull(topic, 0, 0, 0))
}

func TestRocketMQClusterInfo(t *testing.T) {
	target := rocketMQBroker(t)
	reply := rocketmqtest.Dial(t, target.NamesrvAddr).Expect(rocketmqtest.Success, rocketmqtest.Command{Code: rocketmqtest.GetClusterInfo})
	// The body is not JSON: its integer keys are bare.
	require.Contains(t, string(reply.Body), `"clusterAddrTable":{"DefaultCluster":["broker-a"]}`)
	require.Regexp(t, `"brokerAddrs":\{"?0"?:"`+target.BrokerAddr+`"\}`, string(reply.Body))
}

func TestRocketMQKeyValueConfig(t *testing.T) {
	conn, namespace := rocketmqtest.Dial(t, rocketMQBroker(t).NamesrvAddr), scenario.Name("namespace")
	request := func(code int) rocketmqtest.Command {
		return rocketmqtest.Command{Code: code, Fields: rocketmqtest.Fields{"namespace": namespace, "key": "orders", "value": "broker-a:4"}}
	}
	conn.Expect(rocketmqtest.NotFound, request(rocketmqtest.GetValue))
	conn.Expect(rocketmqtest.Success, request(rocketmqtest.PutValue))
	require.Equal(t, "broker-a:4", conn.Expect(rocketmqtest.Success, request(rocketmqtest.GetValue)).Fields["value"])
	conn.Expect(rocketmqtest.Success, request(rocketmqtest.DeleteValue))
	conn.Expect(rocketmqtest.NotFound, request(rocketmqtest.GetValue))
}

func TestMultiMaster(t *testing.T) {
	harness.SkipOnStock(t)
	t.Parallel()
	nameServers := []string{harness.StartNamesrv(t), harness.StartNamesrv(t)}
	var brokers []*harness.TwinMQ
	for _, name := range []string{"broker-a", "broker-b"} {
		broker := harness.StartTwinMQ(t, "--segment-size", "32MiB", "--broker-name", name, "--namesrv-addr", nameServers[0]+";"+nameServers[1])
		rocketmqtest.CreateTopic(t, broker.Target, "orders", admin.WithReadQueueNums(1), admin.WithWriteQueueNums(1))
		brokers = append(brokers, broker)
	}
	awaitEverywhere := func(queues ...string) {
		t.Helper()
		for _, addr := range nameServers {
			awaitQueues(t, addr, "orders", queues...)
		}
	}
	awaitEverywhere("broker-a/0", "broker-b/0")
	requireBothMastersServe(t, nameServers[0], nameServers[1], "orders")

	brokers[0].Kill()
	awaitEverywhere("broker-b/0")
	brokers[0].Start()
	awaitEverywhere("broker-a/0", "broker-b/0")
	brokers[1].Stop()
	awaitEverywhere("broker-a/0")
}

// requireBothMastersServe needs a topic with one queue on each of broker-a and broker-b.
func requireBothMastersServe(t *testing.T, producerNamesrv, consumerNamesrv, topic string) {
	t.Helper()
	sender := rocketmqtest.Producer(t, producerNamesrv, producer.WithQueueSelector(producer.NewRoundRobinQueueSelector()))
	sentTo, readFrom := map[string]string{}, map[string]string{}
	for _, body := range []string{"one", "two"} {
		sentTo[body] = rocketmqtest.SendSync(t, sender, primitive.NewMessage(topic, []byte(body))).MessageQueue.BrokerName
	}
	for _, message := range rocketmqtest.Subscribe(t, consumerNamesrv, rocketmqtest.Subscription{Topic: topic})(2) {
		readFrom[string(message.Body)] = message.Queue.BrokerName
	}
	require.ElementsMatch(t, []string{"broker-a", "broker-b"}, []string{sentTo["one"], sentTo["two"]})
	require.Equal(t, sentTo, readFrom)
}

// A cluster that is moving to TwinMQ holds both kinds of broker, and both kinds of name server.
func TestMultiMasterWithRealRocketMQ(t *testing.T) {
	if !harness.IsStock() {
		t.Skip("needs the real RocketMQ: set COMPAT_TARGET=stock")
	}
	ours := harness.StartNamesrv(t)
	stock := harness.StartRocketMQ(t, harness.StockOptions{
		Heap: "1g", ExtraNamesrvAddr: ours, Settings: map[string]string{"brokerFastFailureEnable": "false"},
	})
	twin := harness.StartTwinMQ(t, "--broker-name", "broker-b", "--namesrv-addr", stock.NamesrvAddr+";"+ours)
	for _, target := range []harness.Target{stock.Target, twin.Target} {
		rocketmqtest.CreateTopic(t, target, "orders", admin.WithReadQueueNums(1), admin.WithWriteQueueNums(1))
	}
	awaitQueues(t, ours, "orders", "broker-a/0", "broker-b/0")
	awaitQueues(t, stock.NamesrvAddr, "orders", "broker-a/0", "broker-b/0")
	requireBothMastersServe(t, ours, stock.NamesrvAddr, "orders")
}
