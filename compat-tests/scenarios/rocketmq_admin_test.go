package scenarios

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestRocketMQAdminListsGroupsAndAsksAConsumer(t *testing.T) {
	const updateGroup, consumerConnections, consumerStatus = 200, 203, 307
	target := rocketMQBroker(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), scenario.Name("group")
	conn := rocketmqtest.Dial(t, target.BrokerAddr)
	conn.Expect(rocketmqtest.Success, rocketmqtest.Command{Code: updateGroup, Body: []byte(`{"groupName":"` + group + `","retryMaxTimes":3}`)})
	listed, err := rocketmqtest.Admin(t, target.NamesrvAddr).GetAllSubscriptionGroup(scenario.Context(t), target.BrokerAddr, scenario.Patience)
	require.NoError(t, err)
	require.Equal(t, 3, listed.SubscriptionGroupTable[group].RetryMaxTimes)
	require.True(t, listed.SubscriptionGroupTable[group].ConsumeEnable)

	rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr), rocketmqtest.Message(topic, 0, "one"))
	rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Group: group, Topic: topic})(1)
	var online struct {
		ConnectionSet []struct{ ClientID, Language string }
	}
	reply := conn.Expect(rocketmqtest.Success, rocketmqtest.Command{Code: consumerConnections, Fields: rocketmqtest.Fields{"consumerGroup": group}})
	require.NoError(t, json.Unmarshal(reply.Body, &online))
	require.Len(t, online.ConnectionSet, 1)
	require.Equal(t, "GO", online.ConnectionSet[0].Language)
	reply = conn.Expect(rocketmqtest.Success, rocketmqtest.Command{Code: consumerStatus, Fields: rocketmqtest.Fields{
		"consumerGroup": group, "clientId": online.ConnectionSet[0].ClientID, "jstackEnable": "false",
	}})
	require.Contains(t, string(reply.Body), `"topic":`+strconv.Quote(topic))
}
