package scenarios

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/filtertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// filteredInbox is what a consumer's application has seen.
type filteredInbox struct {
	mutex      sync.Mutex
	deliveries []filtertest.Delivery
	lastError  error
}

func (in *filteredInbox) deliver(offset int64, value []byte) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.deliveries = append(in.deliveries, filtertest.Delivery{Offset: offset, Value: string(value)})
}

// fail keeps an error, and pauses as an application would before it tries again.
func (in *filteredInbox) fail(err error) {
	if err == nil {
		return
	}
	in.mutex.Lock()
	in.lastError = err
	in.mutex.Unlock()
	time.Sleep(heartbeatInterval)
}

type filteredConsumer func(ctx context.Context, t *testing.T, addr string, s filtertest.Subscription, in *filteredInbox)

func TestKafkaFilters(t *testing.T) {
	t.Parallel()
	// Fetch 11, which changes how offsets are skipped, came with Kafka 2.3.
	for name, consume := range map[string]filteredConsumer{
		"franz-go":                filteredFranzGo(kgo.FetchIsolationLevel(kgo.ReadCommitted())),
		"franz-go as Kafka 2.1":   filteredFranzGo(kgo.MaxVersions(kversion.V2_1_0())),
		"sarama":                  filteredSarama(sarama.DefaultVersion),
		"sarama with Version 2.1": filteredSarama(sarama.V2_1_0_0),
		"kafka-go":                filteredKafkaGo,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			filtertest.Run(t, func(target harness.Target) filtertest.Client {
				return filtertest.Client{Join: func(s filtertest.Subscription, _ bool) filtertest.Member {
					return joinFiltered(t, func(ctx context.Context, in *filteredInbox) { consume(ctx, t, target.KafkaAddr, s, in) })
				}}
			})
		})
	}
}

func joinFiltered(t *testing.T, consume func(context.Context, *filteredInbox)) filtertest.Member {
	in := &filteredInbox{}
	leave := inBackground(func(ctx context.Context) { consume(ctx, in) })
	t.Cleanup(leave)
	return filtertest.Member{
		Leave: leave,
		Received: func() []filtertest.Delivery {
			in.mutex.Lock()
			defer in.mutex.Unlock()
			return slices.Clone(in.deliveries)
		},
		Errors: func() string {
			in.mutex.Lock()
			defer in.mutex.Unlock()
			return fmt.Sprint(in.lastError)
		},
	}
}

func filteredFranzGo(option kgo.Opt) filteredConsumer {
	return func(ctx context.Context, t *testing.T, addr string, s filtertest.Subscription, in *filteredInbox) {
		member := franzMember(t, addr, s.Group, s.Topic, option, kgo.ClientID(s.ClientID), kgo.AutoCommitInterval(100*time.Millisecond))
		defer member.Close()
		for ctx.Err() == nil {
			fetches := member.PollFetches(ctx)
			fetches.EachRecord(func(record *kgo.Record) { in.deliver(record.Offset, record.Value) })
			in.fail(fetches.Err())
		}
	}
}

type filteredSaramaHandler struct {
	saramaHandler
	in *filteredInbox
}

func (h filteredSaramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		h.in.deliver(message.Offset, message.Value)
		session.MarkMessage(message, "")
	}
	return nil
}

func filteredSarama(version sarama.KafkaVersion) filteredConsumer {
	return func(ctx context.Context, t *testing.T, addr string, s filtertest.Subscription, in *filteredInbox) {
		config := saramaConfig(version)
		config.ClientID, config.Consumer.Return.Errors = s.ClientID, true
		config.Consumer.Offsets.AutoCommit.Interval, config.Consumer.Retry.Backoff = 100*time.Millisecond, 100*time.Millisecond
		member, err := sarama.NewConsumerGroup([]string{addr}, s.Group, config)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = member.Close() }() // It repeats the last error.
		go func() {
			for err := range member.Errors() {
				in.fail(err)
			}
		}()
		for ctx.Err() == nil {
			in.fail(member.Consume(ctx, []string{s.Topic}, filteredSaramaHandler{in: in}))
		}
	}
}

func filteredKafkaGo(ctx context.Context, _ *testing.T, addr string, s filtertest.Subscription, in *filteredInbox) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{addr}, GroupID: s.Group, Topic: s.Topic, Dialer: &kafka.Dialer{ClientID: s.ClientID},
		MaxWait: 500 * time.Millisecond, JoinGroupBackoff: 100 * time.Millisecond,
		HeartbeatInterval: heartbeatInterval, SessionTimeout: sessionTimeout, RebalanceTimeout: rebalanceTimeout,
	})
	defer func() { in.fail(reader.Close()) }()
	for ctx.Err() == nil {
		message, err := reader.FetchMessage(ctx)
		if err == nil {
			in.deliver(message.Offset, message.Value)
			err = reader.CommitMessages(ctx, message)
		}
		in.fail(err)
	}
}

// kafka-go takes a reply without records for a broken connection, unless it stands at the high watermark.
func TestKafkaGoKeepsItsConnectionOverASkippedTail(t *testing.T) {
	addr := twinMQ(t).KafkaAddr
	topic := kafkatest.NewTopic(t, addr, 1)
	kafkatest.Produce(t, addr, kafkatest.Records(topic, "untagged"))
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{addr}, Topic: topic, Dialer: &kafka.Dialer{ClientID: "[twinmq:" + topic + " tag=Paid]"},
		MaxWait: 2 * time.Second, ReadLagInterval: -1,
	})
	defer func() { _ = reader.Close() }()
	defer inBackground(func(ctx context.Context) { _, _ = reader.FetchMessage(ctx) })()
	var fetches, failures int64
	scenario.Await(t, "whether it has fetched again", true, func() bool {
		stats := reader.Stats()
		fetches, failures = fetches+stats.Fetches, failures+stats.Errors
		return fetches > 1
	})
	require.Zero(t, failures)
}

func TestViewTopics(t *testing.T) {
	broker := twinMQ(t)
	addr, ctx := broker.KafkaAddr, scenario.Context(t)
	kafkatest.CreateTopic(t, addr, "orders.v1", 1)
	created, err := kafkatest.Admin(t, addr).CreateTopic(ctx, 8, 1,
		map[string]*string{"twinmq.view.of": new("orders.v1"), "twinmq.view.sql": new("TAGS <> 'Unpaid'")}, "orders.settled")
	require.NoError(t, err)
	require.EqualValues(t, 1, created.NumPartitions)
	_, err = kafkatest.Admin(t, addr).UpdatePartitions(ctx, 2, "orders.v1")
	require.NoError(t, err)
	producer := rocketmqtest.Producer(t, broker.NamesrvAddr)
	for _, tag := range []string{"Paid", "Unpaid", "Paid", "Unpaid", "Refunded"} {
		rocketmqtest.SendSync(t, producer, rocketmqtest.Message("orders%v1", 1, tag).WithTag(tag))
	}
	kafkatest.Commit(t, addr, "moved", "orders.v1", 1, 3)

	broker.Kill()
	broker.Start()
	admin := kafkatest.Admin(t, addr)
	listed, err := admin.ListTopics(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"orders.v1"}, listed.Names())
	start, end := kafkatest.Bounds(t, addr, "orders.settled", 1)
	require.Equal(t, [2]int64{0, 5}, [2]int64{start, end})
	require.ErrorIs(t, kafkatest.Client(t, addr).ProduceSync(ctx, kafkatest.Records("orders.settled", "value")...).FirstErr(),
		kerr.TopicAuthorizationFailed)
	deleted, err := admin.DeleteTopic(ctx, "orders.v1")
	require.ErrorIs(t, err, kerr.PolicyViolation)
	require.Contains(t, deleted.ErrMessage, "orders.settled")

	for group, want := range map[string][]string{"new": {"Paid", "Paid", "Refunded"}, "moved": {"Refunded"}} {
		take := rocketmqtest.Subscribe(t, broker.NamesrvAddr, rocketmqtest.Subscription{Group: group, Topic: "orders%settled", Tags: "*"})
		require.ElementsMatch(t, want, rocketmqtest.Bodies(take(len(want))), group)
	}
	for _, topic := range []string{"orders.settled", "orders.v1"} {
		_, err = admin.DeleteTopic(ctx, topic)
		require.NoError(t, err)
	}
}
