package migrate

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/protocol/kafka"
)

func TestAForcedStopKeepsAMirrorAndAbandonsARollback(t *testing.T) {
	core := brokertest.Open(t, broker.Options{})
	stop := func(l *link, wantPhase string, wantOpen int) {
		t.Helper()
		_, err := l.stopTopics(t.Context(), adminapi.Stop{Force: true})
		topic := core.Topic("orders")
		if open := core.OpenImported(topic.Queues[0]); err != nil || phaseOf(topic) != wantPhase || open != wantOpen {
			t.Fatalf("it is %s with %d open transactions, %v; want %s with %d", phaseOf(topic), open, err, wantPhase, wantOpen)
		}
	}
	openTransaction := func(partition *kmsg.FetchResponseTopicPartition) {
		withBatch(0, 0)(partition)
		kafka.Batch(partition.RecordBatches).Seal(kafka.BatchHeader{Span: 5, RecordCount: 5, Attributes: kafka.Transactional, Producer: kafka.Producer{ID: 1}})
	}
	l := linkTo(t, core, "kafka://source")
	fetchFrom(t, l, 1, openTransaction)
	l.currentFeeds()[0].awaitCommit(t.Context())
	stop(l, adminapi.PhaseReadOnly, 1)

	l = linkTo(t, core, "kafka://source")
	if phase := phaseOf(core.Topic("orders")); phase != adminapi.PhaseMirroring {
		t.Fatalf("a start leaves it %s", phase)
	}
	if err := errors.Join(core.Promote(t.Context(), l.topics(), nil), core.MoveMirrors(t.Context(), l.topics(), broker.Promoted, broker.Returning)); err != nil {
		t.Fatal(err)
	}
	stop(l, adminapi.PhaseFinished, 0)
}
