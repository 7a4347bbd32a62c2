package broker

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/promise"
)

// maxStaleQueues bounds the queues on which one Reader has stood by and not yet caught up.
const maxStaleQueues = 200_000

// Reader is one RocketMQ connection's reading and committing for its groups. The zero value is ready.
//
// A consumer that assigns its own queues reads its offsets once, so what it knows goes stale while it
// stands by. Its first pull after that is moved to the committed offset. It goes on committing the old
// one until its application has polled a message, and those commits are ignored.
type Reader struct {
	mu    sync.Mutex
	stale map[readerKey]*staleOffset
}

type readerKey struct {
	group string
	queue uint64
}

type staleOffset struct {
	// moved is set once the consumer has been sent from one offset to the other.
	moved    bool
	from, to int64
}

// StandBy notes that what the consumer knows of a queue is going stale.
func (r *Reader) StandBy(group string, queue *Queue) error {
	key := readerKey{strings.Clone(group), queue.name.ID}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stale == nil {
		r.stale = map[readerKey]*staleOffset{}
	}
	if r.stale[key] == nil && len(r.stale) >= maxStaleQueues {
		return fmt.Errorf("%w: a connection can stand by on at most %d queues", ErrLimit, maxStaleQueues)
	}
	r.stale[key] = &staleOffset{}
	return nil
}

// mustMove notes a pull, and reports whether it is the first since a standby.
func (r *Reader) mustMove(key readerKey, offset int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	stale := r.stale[key]
	switch {
	case stale == nil:
	case !stale.moved:
		return true
	case offset < stale.to:
		delete(r.stale, key) // the application has sought back
	case offset >= stale.from:
		stale.from = min(stale.from, stale.to) // having read that far, it may commit it
	}
	return false
}

func (r *Reader) move(key readerKey, from, to int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stale := r.stale[key]; stale != nil && from != to {
		*stale = staleOffset{moved: true, from: from, to: to}
	} else {
		delete(r.stale, key)
	}
}

// isStale judges a commit. The first that shows progress ends the watch on its queue.
func (r *Reader) isStale(key readerKey, offset int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	stale := r.stale[key]
	if stale != nil && (!stale.moved || offset <= stale.to || offset == stale.from) {
		return true
	}
	delete(r.stale, key)
	return false
}

// AdmitPull returns the offset that a clustering consumer's pull must go on from, or ErrStandby.
func (b *Broker) AdmitPull(ctx context.Context, reader *Reader, group string, queue *Queue, offset int64) (int64, error) {
	key := readerKey{group, queue.name.ID}
	if b.StandsBy(group, Party{Wire: RocketMQ}) {
		if err := reader.StandBy(group, queue); err != nil {
			return offset, err
		}
		return offset, ErrStandby
	}
	if !reader.mustMove(key, offset) {
		return offset, nil
	}
	committed, found, err := b.Offset(ctx, group, queue)
	if err != nil {
		return offset, err
	}
	if !found || committed.Offset < 0 {
		committed.Offset = offset
	}
	if committed.Offset != offset {
		if err := b.recordStale(ctx, group, queue, offset); err != nil {
			return offset, err
		}
	}
	reader.move(key, offset, committed.Offset)
	return committed.Offset, nil
}

// recordStale outlasts the Reader: on an idle queue the consumer repeats its old offset across restarts.
func (b *Broker) recordStale(ctx context.Context, group string, queue *Queue, offset int64) error {
	return b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		if decided := b.state.Queues[queue.name.ID]; decided != nil && b.state.Groups[group] != nil {
			state.PutStale(d, group, decided, offset)
		}
		return nil
	})
}

// CommitRead stores a RocketMQ client's offset, unless that is stale. A standby gets ErrStandby.
func (b *Broker) CommitRead(reader *Reader, group string, queue *Queue, offset int64) (*promise.Promise, error) {
	if reader.isStale(readerKey{group, queue.name.ID}, offset) {
		return nil, nil
	}
	// With no holder there is no consumer, and an operator may mean to go back to that very offset.
	_, held := b.Holder(group)
	by := committer{Party: Party{Wire: RocketMQ}, mayBeStale: held}
	return b.commitOffsets(group, by, []GroupOffset{{Queue: queue, Offset: offset, LeaderEpoch: -1, Wire: RocketMQ}})
}
