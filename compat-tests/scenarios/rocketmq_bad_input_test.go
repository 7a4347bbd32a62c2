package scenarios

import (
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestRocketMQMalformedFrameClosesOneConnection(t *testing.T) {
	target := rocketMQBroker(t)
	topic, bystander := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Dial(t, target.BrokerAddr)
	// The real broker looks at no connection before it has 12 bytes.
	for name, raw := range map[string][]byte{
		"oversized":             {0x7F, 0xFF, 0xFF, 0xFF, 0, 0, 0, 2, '{', '}', 0, 0},
		"negative length":       {0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 2, '{', '}', 0, 0},
		"HTTP":                  []byte("GET / HTTP/1.1\r\n\r\n"),
		"header past the frame": scenario.Frame([]byte("\x00\x00\x01\x00{\"code\":10}")),
		"header is not JSON":    scenario.Frame([]byte("\x00\x00\x00\x07code=10")),
		"binary header cut":     scenario.Frame([]byte{1, 0, 0, 5, 0, 10, 0, 0, 0}),
		"unknown codec":         scenario.Frame([]byte("\x07\x00\x00\x0b{\"code\":10}")),
	} {
		t.Run(name, func(t *testing.T) {
			for _, addr := range []string{target.BrokerAddr, target.NamesrvAddr} {
				socket := scenario.Dial(t, addr)
				socket.Write(raw)
				socket.RequireClosed()
			}
		})
	}
	abandoned := rocketmqtest.Dial(t, target.BrokerAddr)
	whole := abandoned.Encode(rocketmqtest.Send(topic, []byte("never stored")))
	abandoned.Write(whole[:len(whole)-1])
	abandoned.Close()

	require.Equal(t, "0", bystander.Expect(rocketmqtest.Success, rocketmqtest.Send(topic, []byte("good"))).Fields["queueOffset"])
	rocketmqtest.AwaitRoute(t, target.NamesrvAddr, topic, rocketmqtest.Success)
}

func TestRocketMQBadRequestIsRefusedWhole(t *testing.T) {
	target := rocketMQBroker(t)
	topic, conn := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.Dial(t, target.BrokerAddr)
	conn.Expect(rocketmqtest.UnsupportedCode, rocketmqtest.Command{Code: 9999})
	conn.Expect(rocketmqtest.IllegalMessage, rocketmqtest.Send(topic, make([]byte, 4<<20+1)))

	sendWith := func(field, value string, body []byte) rocketmqtest.Command {
		request := rocketmqtest.Send(topic, body)
		request.Fields[field] = value
		return request
	}
	body, member := []byte("body"), primitive.NewMessage(topic, []byte("member")).Marshal()
	for name, request := range map[string]rocketmqtest.Command{
		"a dot in the topic":      sendWith("topic", "orders.v1", body),
		"a path as the topic":     sendWith("topic", "../outside", body),
		"a topic too long":        sendWith("topic", strings.Repeat("a", 128), body),
		"a queue past the last":   sendWith("queueId", "1", body),
		"properties too long":     sendWith("properties", "name\x01"+strings.Repeat("v", 32768), body),
		"a batch that is cut":     sendWith("batch", "true", append(member[:len(member):len(member)], member[:len(member)-4]...)),
		"creating an illegal one": {Code: rocketmqtest.UpdateTopic, Fields: rocketmqtest.Fields{"topic": "a b", "readQueueNums": "1", "writeQueueNums": "1", "perm": "6"}},
	} {
		reply := conn.Call(request)
		require.NotEqual(t, rocketmqtest.Success, reply.Code, name)
		require.NotEmpty(t, reply.Remark, name)
	}
	require.Equal(t, "0", conn.Expect(rocketmqtest.Success, rocketmqtest.Send(topic, body)).Fields["queueOffset"])
}
