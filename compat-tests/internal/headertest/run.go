package headertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

const (
	// overKill is a delay that is as a rule still pending when the broker is killed.
	overKill   = 1500 * time.Millisecond
	backoff    = 20 * time.Millisecond
	maxRetries = 16
	maxChecks  = 2
)

// A Client is one Kafka library. Its records are franz-go's only as a common form.
type Client struct {
	// Send produces records of one topic, in one batch if it can, and sets the offsets that the library reports.
	Send func(records []*kgo.Record) error
	// Consume joins a group, and returns a function that lists all that was received so far.
	// Where the group has no offset, its policy is the newest record if fromEnd is set.
	Consume func(group, topic string, fromEnd bool) (received func() []*kgo.Record)
}

// Run takes a client through every feature of the headers. Each feature begins before a kill -9,
// and ends after it with the same producer and consumers.
func Run(t *testing.T, connect func(harness.Target) Client) {
	harness.SkipOnStock(t)
	broker := harness.StartTwinMQ(t, "--segment-size", "32MiB", "--auto-create-topics=false",
		"--delay-levels", fmt.Sprint("1h ", overKill, strings.Repeat(" "+backoff.String(), maxRetries)),
		"--half-check-after", "100ms", "--half-check-interval", "500ms", "--half-check-max", fmt.Sprint(maxChecks))
	r := &run{t: t, addr: broker.KafkaAddr, client: connect(broker.Target), notBefore: map[string]time.Time{}}
	endings := []func(){r.mixedBatches(), r.halfMessages(), r.retries(), r.delays()}
	broker.Kill()
	broker.Start()
	for _, end := range slices.Backward(endings) {
		end()
	}
	r.forwardingAndRefusal()
}

type run struct {
	t      *testing.T
	addr   string
	client Client
	// notBefore has the earliest time at which a value may be delivered.
	notBefore map[string]time.Time
	// toForward has one consumed record of each kind that the broker makes.
	toForward []*kgo.Record
}

func (r *run) send(records ...*kgo.Record) {
	r.t.Helper()
	require.NoError(r.t, r.client.Send(records))
}

// A reader is a group's only member.
type reader struct {
	*run
	topic    string
	received func() []*kgo.Record
}

// newTopic creates a topic of one partition, and starts to read it.
func (r *run) newTopic(topic string) reader {
	kafkatest.CreateTopic(r.t, r.addr, topic, 1)
	return r.read(topic, false)
}

func (r *run) read(topic string, fromEnd bool) reader {
	return reader{r, topic, r.client.Consume(scenario.Name("group"), topic, fromEnd)}
}

// records lists each offset once: after the kill, a member reads again what it had not committed.
func (r reader) records() (records []*kgo.Record) {
	r.t.Helper()
	seen := map[int64]bool{}
	for _, record := range r.received() {
		require.False(r.t, time.Now().Before(r.notBefore[string(record.Value)]), "%q came early", record.Value)
		if !seen[record.Offset] {
			seen[record.Offset], records = true, append(records, record)
		}
	}
	return records
}

// await returns the nth record that has a value, counting from 1.
func (r reader) await(value string, nth int) (found *kgo.Record) {
	r.t.Helper()
	scenario.Eventually(r.t, func() error {
		records := r.records()
		matches := slices.DeleteFunc(slices.Clone(records), func(record *kgo.Record) bool { return string(record.Value) != value })
		if len(matches) < nth {
			return fmt.Errorf("copy %d of %q is not among the records from %s: %q", nth, value, r.topic, kafkatest.Values(records))
		}
		found = matches[nth-1]
		return nil
	})
	return found
}

// expect waits for the wanted values, and requires that the client read each once and nothing else.
func (r reader) expect(want ...string) {
	r.t.Helper()
	for _, value := range want {
		r.await(value, 1)
	}
	require.ElementsMatch(r.t, want, kafkatest.Values(r.records()), "the records from %s", r.topic)
	require.ElementsMatch(r.t, want, kafkatest.Values(Log(r.t, r.addr, r.topic, 0)), "the log of %s", r.topic)
}

// forwardingAndRefusal sends consumed records on as they are. The refusal comes last, because
// kafka-python's idempotent producer sends nothing after one.
func (r *run) forwardingAndRefusal() {
	t, forwarded := r.t, r.newTopic("forwarded")
	for i, consumed := range r.toForward {
		value := fmt.Sprint("forwarded ", i)
		r.send(&kgo.Record{Topic: forwarded.topic, Key: consumed.Key, Value: []byte(value), Headers: consumed.Headers})
		require.Len(t, Log(t, r.addr, forwarded.topic, 0), i+1, "a record from %s was held back: %v", consumed.Topic, Headers(consumed))
	}
	for i, consumed := range r.toForward {
		require.Equal(t, Headers(consumed), Headers(forwarded.await(fmt.Sprint("forwarded ", i), 1)))
	}
	require.Error(t, r.client.Send([]*kgo.Record{Record(forwarded.topic, "refused", "twinmq-delay", "30")}), "a delay with no unit")
}
