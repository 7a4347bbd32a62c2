package migrate

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/protocol/kafka"
)

// linkTo returns a new link with a mirror of orders, as after a restart. It has no source: the test plays that.
func linkTo(t *testing.T, core *broker.Broker, url string) *link {
	t.Helper()
	l, err := newLink(t.Context(), core, settings{Stopped: true, NewMigration: adminapi.NewMigration{
		Name: "move", From: adminapi.Source{URL: url}, Topics: []string{"orders"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.close)
	if err := l.mirror(t.Context(), []sourceTopic{{name: "orders", places: []broker.Place{{}}}}, true); err != nil {
		t.Fatal(err)
	}
	return l
}

// fetchFrom has a new leader answer one fetch, and returns the epoch that it was asked about.
func fetchFrom(t *testing.T, l *link, node int32, answer func(*kmsg.FetchResponseTopicPartition)) int32 {
	t.Helper()
	at := partitionOf("orders", 0)
	fetcher := &kafkaFetcher{kafkaSource: &kafkaSource{leaders: map[address]leadership{at: {node, 20 + node}}}, link: l, node: node}
	asked, request := fetcher.request()
	if len(asked) != 1 {
		t.Fatalf("the feed rests: %v", l.currentFeeds()[0].problem)
	}
	if fence := request.Topics[0].Partitions[0].CurrentLeaderEpoch; fence != 20+node {
		t.Errorf("node %d is asked as the leader of epoch %d, want %d", node, fence, 20+node)
	}
	partition := kmsg.NewFetchResponseTopicPartition()
	answer(&partition)
	fetcher.take(t.Context(), asked[at], &partition)
	return request.Topics[0].Partitions[0].LastFetchedEpoch
}

func withBatch(offset int64, epoch int32) func(*kmsg.FetchResponseTopicPartition) {
	return func(partition *kmsg.FetchResponseTopicPartition) {
		partition.RecordBatches, partition.HighWatermark = batchAt(offset, 5, -1), offset+5
		kafka.Batch(partition.RecordBatches).Place(offset, epoch)
	}
}

func TestEachLeaderIsAskedAboutTheLastCopiedEpoch(t *testing.T) {
	core := brokertest.Open(t, broker.Options{})
	expect := func(who string, got, want int32) {
		t.Helper()
		if got != want {
			t.Errorf("%s asks about epoch %d, want %d", who, got, want)
		}
	}
	l := linkTo(t, core, "kafka://source")
	expect("an empty mirror", fetchFrom(t, l, 1, withBatch(0, 0)), -1)
	expect("the second leader's fetcher", fetchFrom(t, l, 2, withBatch(5, 7)), 0)
	l = linkTo(t, core, "kafka://source")
	expect("a restarted link", fetchFrom(t, l, 3, withBatch(10, 8)), 7)
	// The source has expired all. Epoch 8 may end before this gap does, and that is no loss.
	l.currentFeeds()[0].outOfRange(15, broker.Run{From: 20, To: 20})
	expect("a link past a gap", fetchFrom(t, l, 3, withBatch(15, 9)), -1)
	l.currentFeeds()[0].outOfRange(20, broker.Run{From: 30, To: 30})
	expect("a restarted link past a gap", fetchFrom(t, linkTo(t, core, "kafka://source"), 3, withBatch(30, 9)), -1)
}

func TestAnEpochThatWasCompactedAwayIsNoLoss(t *testing.T) {
	l := linkTo(t, brokertest.Open(t, broker.Options{}), "kafka://source")
	compacted := sourceTopic{name: "orders", places: []broker.Place{{}}, overrides: map[string]string{"cleanup.policy": "compact"}}
	if err := l.mirror(t.Context(), []sourceTopic{compacted}, true); err != nil {
		t.Fatal(err)
	}
	fetchFrom(t, l, 1, withBatch(0, 7))
	fetchFrom(t, l, 2, func(partition *kmsg.FetchResponseTopicPartition) {
		partition.DivergingEpoch.Epoch, partition.DivergingEpoch.EndOffset = 6, 5
	})
	if epoch := fetchFrom(t, l, 2, withBatch(5, 8)); epoch != -1 {
		t.Errorf("it goes on asking about epoch %d", epoch)
	}
}

func TestAHaltOutlastsItsLinkAndAPromotion(t *testing.T) {
	for want, epochEnd := range map[string]int64{"offsets 3 to 4": 3, "offsets 4 to 4": 9} {
		core := brokertest.Open(t, broker.Options{})
		l := linkTo(t, core, "kafka://source")
		fetchFrom(t, l, 1, withBatch(0, 7))
		fetchFrom(t, l, 2, func(partition *kmsg.FetchResponseTopicPartition) {
			partition.DivergingEpoch.Epoch, partition.DivergingEpoch.EndOffset = 6, epochEnd
		})
		expectHalted := func(when string, l *link) {
			t.Helper()
			if problem := l.problemOf(core.Topic("orders")); problem == nil || !strings.Contains(problem.Error(), want) {
				t.Fatalf("%s the problem is %v, want the loss of %s", when, problem, want)
			}
			each := l.currentFeeds()[0]
			_, due := each.position()
			if _, err := each.write(t.Context(), broker.Write{}); due || !errors.Is(err, broker.ErrMirrored) {
				t.Errorf("%s whether it reads on is %v, and a write gives %v", when, due, err)
			}
		}
		expectHalted("at first", l)
		expectHalted("after a restart", linkTo(t, core, "kafka://source"))
		if err := core.Promote(t.Context(), l.topics(), nil); err != nil {
			t.Fatal(err)
		}
		expectHalted("after a promotion", linkTo(t, core, "kafka://source"))
	}
}
