package broker_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
)

func (n *node) segments() int { return len(n.files.Paths("/data/commitlog")) }

func (n *node) startOf(topic string) int64 {
	start, _ := n.Topic(topic).Queues[0].Bounds()
	return start
}

func TestExpiredSegmentsGoFromTheFront(t *testing.T) {
	n := newNode(t, broker.Options{Retention: 1000 * time.Hour})
	n.create("orders", 1, nil)
	n.fill("orders", 40, 10_000)
	old := n.segments()
	n.clock.Advance(900 * time.Hour)
	want := n.fill("orders", 10, 10_000)
	all := n.segments()
	equal(t, "the start before the retention", n.startOf("orders"), 0)

	n.clock.Advance(101 * time.Hour)
	n.advanceUntil("the old segments are gone", time.Second, func() bool { return n.segments() <= all-old+1 })
	n.eachRecovery(func() {
		equal(t, "the start", n.startOf("orders"), 40)
		equal(t, "whether the rest is whole", slices.Equal(n.values("orders", 40), want), true)
		if _, err := n.fetch("orders", 0, 39); !errors.Is(err, broker.ErrOffsetOutOfRange) {
			t.Fatalf("reading an expired offset gives %v", err)
		}
	})

	n.stop()
	for _, path := range n.files.Paths("/data/consumequeue") {
		must(t, n.files.Remove(path))
	}
	n.start(n.files)
	equal(t, "whether the rest is whole after a rebuild", slices.Equal(n.values("orders", 40), want), true)
}

func TestOffsetsGoOnAfterEverythingExpired(t *testing.T) {
	n := newNode(t, broker.Options{Retention: time.Minute})
	n.create("orders", 1, nil)
	n.fill("orders", 30, 10_000)
	n.advanceUntil("one segment is left", time.Second, func() bool { return n.segments() == 1 && n.startOf("orders") == 30 })
	n.kill()
	equal(t, "the next offset", n.produce("orders", "next"), 30)
}

func TestEachTopicExpiresByItsOwnSettings(t *testing.T) {
	n := newNode(t, broker.Options{Retention: time.Minute})
	n.create("kept", 1, map[string]string{"retention.ms": "-1"})
	n.create("small", 1, map[string]string{"retention.ms": "-1", "retention.bytes": "25000"})
	n.create("plain", 1, nil)
	want := n.fill("kept", 10, 10_000)
	n.fill("small", 10, 10_000)
	n.fill("plain", 10, 10_000)
	n.advanceUntil("the plain topic is empty", time.Second, func() bool { return n.startOf("plain") == 10 })
	n.eachRecovery(func() {
		n.expectValues("kept", want)
		equal(t, "the start under retention.bytes", n.startOf("small"), 7)
	})
}

func TestDeletedTopicFreesItsFiles(t *testing.T) {
	n := newNode(t, broker.Options{})
	topic := n.create("orders", 1, nil)
	n.fill("orders", 300, 1000)
	must(t, n.DeleteTopic(t.Context(), topic.ID))
	n.advanceUntil("the files are gone", time.Second, func() bool {
		return n.segments() == 1 && len(n.files.Paths("/data/consumequeue")) == 0
	})
}
