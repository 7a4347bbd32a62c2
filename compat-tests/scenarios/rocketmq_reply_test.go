package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestRocketMQRequestReply(t *testing.T) {
	const replyTopic = "DefaultCluster_REPLY_TOPIC"
	target, _ := hurriedRocketMQ(t)
	topic, responder := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Producer(t, target.NamesrvAddr)
	sent := make(chan error, 10)
	rocketmqtest.Handle(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic}, func(request *primitive.MessageExt) consumer.ConsumeResult {
		reply, err := consumer.CreateReplyMessage(request, nil)
		if err == nil {
			reply.Body, reply.Queue = append([]byte("re: "), request.Body...), rocketmqtest.Queue(replyTopic, 0)
			reply.WithProperty("status", "200")
			_, err = responder.SendSync(t.Context(), reply)
		}
		sent <- err
		return consumer.ConsumeSuccess
	})

	group := scenario.Name("ask")
	requester := rocketmqtest.Producer(t, target.NamesrvAddr, producer.WithGroupName(group))
	if target.Stock {
		// It finds a requester only by its heartbeat, which goes only to brokers that the client has used.
		const listProducers = 204
		rocketmqtest.SendSync(t, requester, rocketmqtest.Message(rocketmqtest.NewTopic(t, target, 1), 0, "hello"))
		conn, list := rocketmqtest.Dial(t, target.BrokerAddr), rocketmqtest.Command{Code: listProducers, Fields: rocketmqtest.Fields{"producerGroup": group}}
		scenario.Await(t, "the reply code for the requester's group", rocketmqtest.Success, func() int { return conn.Call(list).Code })
	}
	for _, body := range []string{"small", compressible("large")} {
		reply, err := requester.Request(scenario.Context(t), scenario.Patience, rocketmqtest.Message(topic, 0, body))
		require.NoError(t, scenario.Receive(t, "the reply's send", sent))
		require.NoError(t, err)
		require.Equal(t, "re: "+body, string(reply.Body))
		require.Equal(t, "200", reply.GetProperty("status"))
	}
	require.Equal(t, "re: small", string(rocketmqtest.AwaitMessages(t, target, replyTopic, 2)[0].Body))

	orphan := rocketmqtest.Message(replyTopic, 0, "nobody waits")
	orphan.WithProperties(map[string]string{"MSG_TYPE": "reply", "REPLY_TO_CLIENT": "gone"})
	_, err := responder.SendSync(scenario.Context(t), orphan)
	require.ErrorContains(t, err, "gone")
}

func TestRocketMQTrace(t *testing.T) {
	target, _ := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), scenario.Name("group")
	trace := &primitive.TraceConfig{Resolver: rocketmqtest.TraceResolver(target.NamesrvAddr)}
	sent := rocketmqtest.SendSync(t, rocketmqtest.Producer(t, target.NamesrvAddr, producer.WithTrace(trace)), rocketmqtest.Message(topic, 0, "traced"))
	rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{
		Group: group, Topic: topic, Options: []consumer.Option{consumer.WithTrace(trace)},
	})(1)

	scenario.Eventually(t, func() error {
		// A trace message holds records, each of fields that begin with its kind.
		records := map[string]string{}
		for _, body := range rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, "RMQ_SYS_TRACE_TOPIC", 1)) {
			for record := range strings.SplitSeq(body, "\x02") {
				if kind, fields, _ := strings.Cut(record, "\x01"); strings.Contains(fields, sent.MsgID) {
					records[kind] = fields
				}
			}
		}
		if !strings.Contains(records["Pub"], sent.OffsetMsgID) || !strings.Contains(records["SubBefore"], "DefaultRegion\x01"+group) || records["SubAfter"] == "" {
			return fmt.Errorf("the trace holds %q", records)
		}
		return nil
	})
}
