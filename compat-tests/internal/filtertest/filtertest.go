// Package filtertest takes any Kafka consumer through client.id filters and view topics.
//
// Its log has the shapes at which clients get stuck or go wrong: a long skipped range between
// matches, a match inside a compressed batch, and a skipped tail. Other clients write it, so the one
// under test only consumes.
package filtertest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

const (
	source = "orders"
	gap    = 50_000
	tail   = 100
)

// A Subscription is a group member's settings. Without offsets it starts at the oldest record.
type Subscription struct{ ClientID, Group, Topic string }

// A Delivery is a record as the application gets it.
type Delivery struct {
	Offset int64
	Value  string
}

// A Member is a running consumer that commits by itself.
type Member struct {
	// Received lists all deliveries so far, and Errors all errors that the application has seen.
	Received func() []Delivery
	Errors   func() string
	Leave    func()
}

// A Client is one Kafka library.
type Client struct {
	// Join starts a member, for which errors are expected if mayFail is set.
	Join func(s Subscription, mayFail bool) Member
	// CommitsTail is set if it commits its position, and not only what it has delivered.
	CommitsTail bool
}

// subscriptions all select the same records, each in its own way. On top of a view, either filter alone selects more.
var subscriptions = []Subscription{
	{"app-[twinmq:orders tag=Paid || Refunded]-1", "by-tag", source},
	{"[twinmq:orders sql=region = 'eu' AND amount > 100]", "by-sql", source},
	{"app", "by-view", "paid"},
	{"[twinmq:european sql=amount > 100]", "by-both", "european"},
}

// Run reads the log in a group of its own with each kind of filter, before and after a kill -9.
func Run(t *testing.T, connect func(harness.Target) Client) {
	harness.SkipOnStock(t)
	broker := harness.StartTwinMQ(t, "--segment-size", "32MiB", "--auto-create-topics=false")
	client, addr := connect(broker.Target), broker.KafkaAddr
	kafkatest.CreateTopic(t, addr, source, 1)
	kafkatest.CreateTopic(t, addr, "paid", 3, "twinmq.view.of", source, "twinmq.view.tag", "Paid")
	kafkatest.CreateTopic(t, addr, "european", 3, "twinmq.view.of", source, "twinmq.view.sql", "region = 'eu'")
	log := &log{t: t, addr: addr, native: rocketmqtest.Producer(t, broker.NamesrvAddr)}
	log.sendMatch("first")
	log.sendMatch(strings.Repeat("so long that RocketMQ's producer compresses it ", 100))
	log.sendMatch("third")
	log.produce(gap, "after the gap", tail)

	var members []Member
	for _, s := range subscriptions {
		members = append(members, client.Join(s, false))
	}
	malformed := client.Join(Subscription{"[twinmq:orders sql=amount >]", "malformed", source}, true)
	for i, s := range subscriptions {
		log.expect(s, members[i], log.matches)
		log.awaitCommitted(s, client)
	}
	scenario.Eventually(t, func() error { return showsInvalidConfig(malformed.Errors()) })
	require.Empty(t, malformed.Received())
	require.Contains(t, broker.Log(), "column")
	malformed.Leave()

	// The members wait at the end while more is skipped.
	log.produce(tail, "after the tail", 1)
	for i, s := range subscriptions {
		log.expect(s, members[i], log.matches)
		log.awaitCommitted(s, client)
	}
	members[0].Leave()

	broker.Kill()
	broker.Start()
	before := len(log.matches)
	log.produce(tail, "after the kill", tail)
	// The group that was away moves to the view, which starts from its offset on the source.
	moved := Subscription{"app", subscriptions[0].Group, "paid"}
	members[0] = client.Join(moved, false)
	log.expect(moved, members[0], log.matches[before:])
	for i, s := range subscriptions[1:] {
		log.awaitCommitted(s, client)
		// A survivor may read the new match before it learns that it must rejoin, and then reads it again.
		survivor, newest := members[1+i], log.matches[before]
		log.expect(s, Member{Received: func() []Delivery {
			return slices.CompactFunc(survivor.Received(), func(a, b Delivery) bool { return a == newest && b == newest })
		}}, log.matches)
	}
}

// showsInvalidConfig knows the clients' words for the code 40.
func showsInvalidConfig(shown string) error {
	for _, words := range []string{"invalid_config", "configuration is invalid", "invalid configuration", "invalidconfiguration", "error code 40"} {
		if strings.Contains(strings.ToLower(shown), words) {
			return nil
		}
	}
	return fmt.Errorf("the consumer with a malformed filter has reported %q", shown)
}

// log writes the source's one partition, and knows what is in it.
type log struct {
	t       *testing.T
	addr    string
	native  rocketmq.Producer
	matches []Delivery
	end     int64
}

func (l *log) sendMatch(body string) {
	message := rocketmqtest.Message(source, 0, body).WithTag("Paid")
	message.WithProperty("region", "eu")
	message.WithProperty("amount", "250")
	offset := rocketmqtest.SendSync(l.t, l.native, message).QueueOffset
	l.matches, l.end = append(l.matches, Delivery{offset, body}), offset+1
}

// produce writes one match between records that do not match, in compressed batches.
func (l *log) produce(before int, value string, after int) {
	records := make([]*kgo.Record, before+1+after)
	for i := range records {
		text := []string{"skipped", "Unpaid", "eu", "5"}
		switch {
		case i == before:
			text = []string{value, "Paid", "eu", "250"}
		case i%2 == 0:
			text = []string{"skipped", "Shipped", "us", "250"}
		}
		records[i] = &kgo.Record{Topic: source, Value: []byte(text[0]), Headers: []kgo.RecordHeader{
			{Key: "twinmq-tag", Value: []byte(text[1])}, {Key: "region", Value: []byte(text[2])}, {Key: "amount", Value: []byte(text[3])},
		}}
	}
	kafkatest.Produce(l.t, l.addr, records,
		kgo.MaxBufferedRecords(len(records)), kgo.ProducerBatchMaxBytes(64<<10), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	l.matches, l.end = append(l.matches, Delivery{records[before].Offset, value}), records[len(records)-1].Offset+1
}

func (l *log) expect(s Subscription, member Member, want []Delivery) {
	l.t.Helper()
	scenario.Eventually(l.t, func() error {
		if got := member.Received(); len(got) < len(want) {
			return fmt.Errorf("%+v has received %d records of %d", s, len(got), len(want))
		}
		return nil
	})
	require.Equal(l.t, want, member.Received(), "%+v", s)
}

func (l *log) awaitCommitted(s Subscription, client Client) {
	l.t.Helper()
	least := l.matches[len(l.matches)-1].Offset + 1
	if client.CommitsTail {
		least = l.end
	}
	scenario.Eventually(l.t, func() error {
		if got := kafkatest.Committed(l.t, l.addr, s.Group, s.Topic, 0); got < least || got > l.end {
			return fmt.Errorf("%+v has committed %d, want %d to %d", s, got, least, l.end)
		}
		return nil
	})
}
