package scenarios

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// A half message's body names the producer's own verdict, then its answer to a check.
func namedVerdict(word int) func(body string) primitive.LocalTransactionState {
	return func(body string) primitive.LocalTransactionState {
		switch strings.Fields(body)[word] {
		case "commit":
			return primitive.CommitMessageState
		case "rollback":
			return primitive.RollbackMessageState
		}
		return primitive.UnkonwnState
	}
}

var namedVerdicts = rocketmqtest.Verdicts{Local: namedVerdict(0), Check: namedVerdict(1)}

func sendHalves(t *testing.T, producer rocketmq.TransactionProducer, topic string, bodies ...string) (ids map[string]string) {
	t.Helper()
	ids = map[string]string{}
	for _, body := range bodies {
		result, err := producer.SendMessageInTransaction(scenario.Context(t), primitive.NewMessage(topic, []byte(body)))
		require.NoError(t, err)
		ids[body] = result.MsgID
	}
	return ids
}

func TestRocketMQHalfMessages(t *testing.T) {
	const parkedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	target, _ := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), scenario.Name("pay")
	undecided, large := "unknown unknown "+topic, compressible("unknown commit ")
	var checks atomic.Int32
	verdicts := rocketmqtest.Verdicts{Local: namedVerdicts.Local, Check: func(body string) primitive.LocalTransactionState {
		if body == undecided {
			checks.Add(1)
		}
		return namedVerdicts.Check(body)
	}}
	ids := sendHalves(t, rocketmqtest.HalfProducer(t, target.NamesrvAddr, group, verdicts), topic,
		"commit unknown", "rollback unknown", "unknown commit", large, "unknown rollback", undecided)

	for _, got := range rocketmqtest.Subscribe(t, target.NamesrvAddr, rocketmqtest.Subscription{Topic: topic})(3) {
		require.Equal(t, ids[string(got.Body)], got.MsgId)
		require.EqualValues(t, primitive.TransactionCommitType, int(got.SysFlag)&primitive.TransactionRollbackType)
		require.Equal(t, group, got.GetProperty("PGROUP"))
	}
	scenario.Eventually(t, func() error {
		if !slices.Contains(rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, parkedTopic, 1)), undecided) {
			return errors.New("the undecided message is not parked")
		}
		return nil
	})
	scenario.Await(t, "the number of checks", harness.MostChecks, checks.Load)
	rocketmqtest.RequireCommitted(t, target, topic, "commit unknown", "unknown commit", large)
}

// The producer that sent them is gone, and another of its group is asked.
func TestRocketMQHalfMessagesAcrossAKill(t *testing.T) {
	target, restart := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), scenario.Name("pay")
	first := rocketmqtest.HalfProducer(t, target.NamesrvAddr, group, namedVerdicts)
	sendHalves(t, first, topic, "commit commit")
	rocketmqtest.AwaitMessages(t, target, topic, 1)
	sendHalves(t, first, topic, "rollback rollback", "unknown rollback", "unknown commit")
	require.NoError(t, first.Shutdown())
	restart()

	sendHalves(t, rocketmqtest.HalfProducer(t, target.NamesrvAddr, group, namedVerdicts), topic, "unknown commit afterwards")
	rocketmqtest.AwaitMessages(t, target, topic, 3)
	restart()
	rocketmqtest.RequireCommitted(t, target, topic, "commit commit", "unknown commit", "unknown commit afterwards")
}

// Local work is so slow that a check answers first. The real broker delivers a copy for every commit.
func TestRocketMQFirstVerdictWins(t *testing.T) {
	harness.SkipOnStock(t)
	target, _ := hurriedRocketMQ(t)
	topic, group := rocketmqtest.NewTopic(t, target, 1), scenario.Name("pay")
	bodies := []string{"commit commit", "rollback commit", "commit rollback"}
	checked, proceed, done := make(chan string, 100), make(chan struct{}), make(chan error, len(bodies))
	producer := rocketmqtest.HalfProducer(t, target.NamesrvAddr, group, rocketmqtest.Verdicts{
		Local: func(body string) primitive.LocalTransactionState {
			if slices.Contains(bodies, body) {
				<-proceed
			}
			return namedVerdicts.Local(body)
		},
		Check: func(body string) primitive.LocalTransactionState {
			checked <- body
			return namedVerdicts.Check(body)
		},
	})
	for _, body := range bodies {
		go func() {
			_, err := producer.SendMessageInTransaction(t.Context(), primitive.NewMessage(topic, []byte(body)))
			done <- err
		}()
	}
	for asked := map[string]bool{}; len(asked) < len(bodies); {
		asked[scenario.Receive(t, "a check", checked)] = true
	}
	// The client answers checks in turn on one connection, so this one's copy shows that the others are in.
	sendHalves(t, producer, topic, "unknown commit")
	rocketmqtest.AwaitMessages(t, target, topic, 3)
	close(proceed)
	for range bodies {
		require.NoError(t, scenario.Receive(t, "the producer's verdict", done))
	}
	sendHalves(t, producer, topic, "commit commit last")
	rocketmqtest.RequireCommitted(t, target, topic, "commit commit", "rollback commit", "unknown commit", "commit commit last")
}

func TestKafkaHalfMessageIsCheckedWithARocketMQProducer(t *testing.T) {
	harness.SkipOnStock(t)
	target, _ := hurriedRocketMQ(t)
	topic := rocketmqtest.NewTopic(t, target, 1)
	sendHalves(t, rocketmqtest.HalfProducer(t, target.NamesrvAddr, "prod%pay", namedVerdicts), topic, "rollback rollback")
	records := kafkatest.Records(topic, "unknown rollback", "unknown commit")
	for _, record := range records {
		record.Headers = []kgo.RecordHeader{{Key: "twinmq-half-group", Value: []byte("prod.pay")}, {Key: "twinmq-id", Value: record.Value}}
	}
	kafkatest.Produce(t, target.KafkaAddr, records)
	require.Equal(t, []string{"unknown commit"}, rocketmqtest.Bodies(rocketmqtest.AwaitMessages(t, target, topic, 1)))
}
