package examples

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/headertest"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

func TestKafkaHalfMessage(t *testing.T) {
	addr := twinMQ(t, "--half-check-after", "50ms").KafkaAddr
	kafkatest.CreateTopic(t, addr, "payments", 1)
	ctx := scenario.Context(t)
	client := kafkatest.Client(t, addr, kgo.ConsumerGroup("pay-checker"), kgo.ConsumeTopics(".CHECK.pay"))
	header := func(record *kgo.Record, name string) string { return headertest.Headers(record)[name] }
	verdicts := map[string]string{"p-1": "commit", "p-2": "rollback", "p-3": "commit"}
	lookUp := func(id string) (string, bool) { return verdicts[id], verdicts[id] != "" }
	errCrashed := errors.New("the service ended before its verdict")
	charge := func(id string) (string, error) {
		if id == "p-3" {
			return "", errCrashed
		}
		return verdicts[id], nil
	}

	// BEGIN kafka-half
	send := func(topic, id, body, name, value string) error {
		return client.ProduceSync(ctx, &kgo.Record{
			Topic: topic, Key: []byte(id), Value: []byte(body),
			Headers: []kgo.RecordHeader{{Key: "twinmq-id", Value: []byte(id)}, {Key: name, Value: []byte(value)}},
		}).FirstErr()
	}
	pay := func(id string) error {
		if err := send("payments", id, id+" is paid", "twinmq-half-group", "pay"); err != nil {
			return err
		}
		verdict, err := charge(id) // the local transaction: "commit" or "rollback"
		if err != nil {
			return err // the outcome is unknown, so a check-back decides
		}
		return send("payments", id, "", "twinmq-action", verdict)
	}
	// Call this for each record that the service consumes from .CHECK.pay.
	answer := func(check *kgo.Record) error {
		id := header(check, "twinmq-id")
		verdict, known := lookUp(id)
		if !known {
			return nil // the broker asks again
		}
		return send(header(check, "twinmq-origin-topic"), id, "", "twinmq-action", verdict)
	}
	// END kafka-half

	require.NoError(t, pay("p-1"))
	require.NoError(t, pay("p-2"))
	require.ErrorIs(t, pay("p-3"), errCrashed)
	headertest.AwaitLog(t, addr, "payments", "p-1 is paid")
	for answered := false; !answered; {
		for _, check := range kafkatest.Poll(t, client, 1) {
			require.NoError(t, answer(check))
			answered = answered || header(check, "twinmq-id") == "p-3"
		}
	}
	headertest.AwaitLog(t, addr, "payments", "p-1 is paid", "p-3 is paid")
}
