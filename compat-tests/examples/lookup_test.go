package examples

import (
	"testing"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// The page's mqadmin lines need Java, and run in the package foreign. Here their request is sent by hand.
func TestLookup(t *testing.T) {
	broker := twinMQ(t)
	ctx := scenario.Context(t)
	kafkatest.CreateTopic(t, broker.KafkaAddr, "orders", 1)
	client := kafkatest.Client(t, broker.KafkaAddr)
	sender := rocketmqtest.Producer(t, broker.NamesrvAddr, producer.WithQueueSelector(producer.NewRoundRobinQueueSelector()))

	// BEGIN lookup-kafka
	err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("paid"), Headers: []kgo.RecordHeader{
		{Key: "twinmq-keys", Value: []byte("o-1 user-7")},
		{Key: "twinmq-id", Value: []byte("payment-1")},
	}}).FirstErr()
	// END lookup-kafka
	require.NoError(t, err)

	// BEGIN lookup-rocketmq
	message := primitive.NewMessage("orders", []byte("shipped")).WithKeys([]string{"o-1", "parcel-3"})
	result, err := sender.SendSync(ctx, message) // result has MsgID, the unique id, and OffsetMsgID
	// END lookup-rocketmq
	require.NoError(t, err)

	conn := rocketmqtest.Dial(t, broker.BrokerAddr)
	find := func(key, unique string) []string {
		const findByKey = 12
		return rocketmqtest.Bodies(primitive.DecodeMessage(conn.Expect(rocketmqtest.Success, rocketmqtest.Command{Code: findByKey, Fields: rocketmqtest.Fields{
			"topic": "orders", "key": key, "_UNIQUE_KEY_QUERY": unique, "maxNum": "32", "beginTimestamp": "0", "endTimestamp": "9223372036854775807",
		}}).Body))
	}
	require.Equal(t, []string{"paid", "shipped"}, find("o-1", "false"))
	require.Equal(t, []string{"paid"}, find("payment-1", "true"))
	require.Equal(t, []string{"shipped"}, find(result.MsgID, "true"))
}
