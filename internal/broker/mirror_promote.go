package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/store"
)

// A promotion is one decision. A rollback is many: the topic's own messages are copied to its source while
// it still takes writes, then it is fenced for the last of them, and then it mirrors again.

// ErrNotReady refuses a change of a mirror's phase that may succeed later.
var ErrNotReady = errors.New("not ready")

// Promote lets topics take writes. Each must have copied its source up to its ends there, and have no
// transaction open. Without ends, those transactions are aborted. A topic that is returning just stops that.
func (b *Broker) Promote(ctx context.Context, topics []*Topic, ends map[string][]int64) error {
	check := func(topic *state.Topic) error {
		if ends == nil || topic.Mirror.Phase != Mirroring {
			return nil
		}
		if len(ends[topic.Name]) != len(topic.Mirror.Places) {
			return fmt.Errorf("%w: %s has just got more partitions", ErrNotReady, topic.Name)
		}
		for index, end := range ends[topic.Name] {
			if queue := topic.Queue(index); cursorOf(queue) < end || queue.Ledger.FirstOpen() != state.NoneOpen {
				return fmt.Errorf("%w: partition %d of %s lags, or has an open transaction", ErrNotReady, index, topic.Name)
			}
		}
		return nil
	}
	return b.changeMirrors(ctx, topics, check, func(d *sequencer.Decision, topic *state.Topic) {
		promotedAt := topic.Mirror.PromotedAt
		if topic.Mirror.Phase == Mirroring {
			for index := range topic.Mirror.Places {
				queue := topic.Queue(index)
				course, cut := queue.Course(), Cut{Here: queue.Next, There: cursorOf(queue)}
				state.PutCourse(d, queue, Course{Detours: course.Detours, Lost: course.Lost, PromotedAt: cut, Cursor: cut.There, Returned: cut.Here})
			}
			b.abortImported(d, topic)
			promotedAt = d.Now()
		}
		b.changeMirror(d, topic, func(mirror *Mirror) { mirror.Phase, mirror.PromotedAt = Promoted, promotedAt })
	})
}

// abortImported ends the source's transactions that are open in a topic, whose markers may never come.
func (b *Broker) abortImported(d *sequencer.Decision, topic *state.Topic) {
	for index := range topic.Mirror.Places {
		b.abortImportedIn(d, topic.Queue(index))
	}
}

func (b *Broker) abortImportedIn(d *sequencer.Decision, queue *state.Queue) {
	for _, producerID := range slices.DeleteFunc(queue.Ledger.OpenProducers(), b.OwnsProducerID) {
		marker := store.Batch{Records: state.AppendMarker(nil, kafka.BatchHeader{MaxTimestamp: d.Now()}, Identity{ProducerID: producerID}, false)}
		emitImported(d, queue, queue.Next, &imported{Batch: marker})
	}
}

// OpenImported counts the source's transactions that are open in a queue.
func (b *Broker) OpenImported(queue *Queue) int {
	queue.ledger.mu.RLock()
	defer queue.ledger.mu.RUnlock()
	return len(slices.DeleteFunc(queue.ledger.OpenProducers(), b.OwnsProducerID))
}

// MoveMirrors takes those of the topics that are in one phase to another: from Promoted to Returning, and
// between that and Fenced.
func (b *Broker) MoveMirrors(ctx context.Context, topics []*Topic, from, to state.MirrorPhase) error {
	return b.changeMirrors(ctx, topics, always, func(d *sequencer.Decision, topic *state.Topic) {
		if isLinked(topic.Mirror) && topic.Mirror.Phase == from {
			b.changeMirror(d, topic, func(mirror *Mirror) { mirror.Phase = to })
		}
	})
}

// OwnRun returns the next stable run of offsets, from one on, that holds no imported batch. All between that
// offset and the run was imported or has expired. An empty run says how far that goes for now.
func (b *Broker) OwnRun(queue *Queue, from int64) (run Run, err error) {
	const effort = 512 << 10
	start, _ := queue.Bounds()
	run = Run{From: max(from, start), To: max(from, start)}
	scratch, stable, read := buffer.Get(0), queue.End(ReadCommitted), 0
	defer scratch.Release()
	err = queue.stored.Scan(run.From, func(location store.Location) (bool, error) {
		if location.EndOffset() > stable {
			return false, nil
		}
		scratch.Bytes = scratch.Bytes[:0]
		batch, err := queue.stored.Load(location, scratch)
		switch {
		case err != nil || batch.ImportedAt != 0 && run.From < run.To:
			return false, err
		case batch.ImportedAt != 0:
			run.From = location.EndOffset()
		}
		run.To, read = location.EndOffset(), read+int(location.Size)
		return read < effort, nil
	})
	return run, err
}

// Echo is where a source has stored some returned messages, the first of which has an offset here.
type Echo struct {
	Run
	Here int64
}

// NoteReturned records that the source has all of a queue's messages before an offset. The caller keeps
// the echoes from being imported until this returns.
func (b *Broker) NoteReturned(ctx context.Context, queue *Queue, before int64, echoes []Echo) error {
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		decided, err := b.linkedQueue(queue)
		if err != nil {
			return err
		}
		course := decided.Course()
		for _, echo := range echoes {
			course.Uneven = course.Uneven || echo.From+course.Shift() != echo.Here
			course.Echoes = append(course.Echoes, echo.Run)
		}
		course.Returned = max(course.Returned, before)
		advance(&course, course.Cursor)
		state.PutCourse(d, decided, course)
		return nil
	})
}

// FencedEnds returns the ends of a fenced topic's queues, once no local transaction can add to them.
func (b *Broker) FencedEnds(ctx context.Context, topic *Topic) (ends []int64, err error) {
	err = b.changeMirrors(ctx, []*Topic{topic}, func(decided *state.Topic) error {
		if decided.Mirror.Phase != Fenced || b.inTransaction(decided) {
			return fmt.Errorf("%w: a transaction is open here", ErrNotReady)
		}
		for index := range decided.Queues {
			ends = append(ends, decided.Queue(index).Next)
		}
		return nil
	}, func(*sequencer.Decision, *state.Topic) {})
	return ends, err
}

// FinishReturn has a fenced topic mirror again, if its source has all before those ends.
func (b *Broker) FinishReturn(ctx context.Context, topic *Topic, ends []int64) error {
	check := func(topic *state.Topic) error {
		if topic.Mirror.Phase != Fenced || len(topic.Queues) != len(ends) {
			return fmt.Errorf("%w: %s has changed", ErrNotReady, topic.Name)
		}
		for index, end := range ends {
			if course := topic.Queue(index).Course(); course.Returned < end || len(course.Echoes) > 0 {
				return fmt.Errorf("%w: the source lacks messages of partition %d", ErrNotReady, index)
			}
		}
		return nil
	}
	return b.changeMirrors(ctx, []*Topic{topic}, check, func(d *sequencer.Decision, topic *state.Topic) {
		for index := range topic.Mirror.Places {
			queue := topic.Queue(index)
			course := queue.Course()
			if course.Uneven || course.Cursor+course.Shift() != queue.Next {
				course.Detours = append(course.Detours, state.Detour{From: course.PromotedAt, To: Cut{Here: queue.Next, There: course.Cursor}})
			}
			state.PutCourse(d, queue, Course{Detours: course.Detours, Lost: course.Lost})
		}
		b.changeMirror(d, topic, func(mirror *Mirror) { mirror.Phase = Mirroring })
	})
}
