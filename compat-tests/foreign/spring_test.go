//go:build compat

package foreign

import (
	"slices"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
)

func TestSpring(t *testing.T) {
	t.Parallel()
	rlog.SetLogLevel("fatal")
	target, restart := harness.HurriedRocketMQ(t)
	topic, quotes, group := rocketmqtest.NewTopic(t, target, 1), rocketmqtest.NewTopic(t, target, 1), unique("spring")
	// The client would find a new retry topic only 30 s after its start.
	rocketmqtest.CreateTopic(t, target, "%RETRY%"+group+"-paid")
	d := client{
		name: "rocketmq-spring", launch: java("spring", "spring", "SpringDriver"), rocketMQ: true,
		javaProperties: []string{"topic=" + topic, "quotes=" + quotes, "group=" + group},
	}.rebalancingOften().start(t, target)
	send := func(command, tag, body string, amount int) {
		d.call(command, fields{"destination": topic + ":" + tag, "body": body, "amount": amount, "delay": 3000}, nil)
	}
	paid, large := consumer{driver: d, name: "paid"}, consumer{driver: d, name: "large"}

	var reply string
	d.call("request", fields{"destination": quotes, "body": "EUR/USD"}, &reply)
	require.Equal(t, "re: EUR/USD", reply)

	send("send", "Unpaid", "neither", 100)
	send("send", "Unpaid", "large", 101)
	send("send", "Paid", "flaky", 1)
	require.Equal(t, []string{"flaky#0", "flaky#1"}, paid.awaitAttempts(2))
	require.Equal(t, []string{"large#0"}, large.awaitAttempts(1))

	earliest := time.Now().UnixMilli() + 3000
	if target.Stock {
		earliest -= 1000 // it rounds timers down
	}
	send("sendDelayed", "Paid", "delayed", 1)
	send("sendHalf", "Paid", "rolled back", 1)
	send("sendHalf", "Paid", "committed", 1)
	restart()

	// Checks resume with the producer's next heartbeat or half message.
	send("sendHalf", "Paid", "rolled back", 1)
	rocketmqtest.RequireCommitted(t, target, topic, "neither", "large", "flaky", "committed", "delayed")
	d.await("each attempt once", func() error {
		attempts := slices.Sorted(slices.Values(paid.awaitAttempts(4)))
		if target.Stock {
			attempts = slices.Compact(attempts)
		}
		return equal(attempts, []string{"committed#0", "delayed#0", "flaky#0", "flaky#1"})
	})
	received := paid.received()
	delayed := received[slices.IndexFunc(received, func(m message) bool { return string(m.Value) == "delayed" })]
	require.GreaterOrEqual(t, delayed.RocketMQ.StoreTime, earliest)
	require.Equal(t, []string{"large#0"}, large.awaitAttempts(1))
}
