package broker

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/promise"
)

// A RocketMQ consumer that assigns its own queues reads its offsets once, so what it knows goes stale
// while it stands by. Its first pull after that is moved to the committed offset. It goes on committing
// the old one until its application has polled a message, and those commits are ignored.
//
// Pulls and commits name no client, so a Reader follows the consumer by its connection. For the sake of
// a new connection the group also stores the offset at which a standby pulls, and knows it by that.

const (
	// maxReaderQueues bounds the queues that one Reader follows.
	maxReaderQueues = 200_000
	// reconnectMillis is how long a stored offset identifies a standby. Later, a pull from it is a seek.
	reconnectMillis = 120_000
)

// Reader is one RocketMQ connection's reading and committing for its groups. The zero value is ready.
type Reader struct {
	mu     sync.Mutex
	places map[readerKey]readerPlace
}

type readerKey struct {
	group string
	queue uint64
}

// readerPlace is what a consumer knows of a queue.
type readerPlace struct {
	knowledge knowledge
	// from and to are the ends of the move.
	from, to int64
	// lowest and highest bound the offsets that it has pulled from since it was admitted.
	lowest, highest int64
}

type knowledge uint8

const (
	placeUnknown knowledge = iota // it has not pulled on this connection
	placeStale                    // it has stood by since it was last served
	placeMoved                    // it pulls from the right offset, and may still commit the old one
	placeCurrent
)

// set reports whether there was room.
func (r *Reader) set(key readerKey, known readerPlace) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.places == nil {
		r.places = map[readerKey]readerPlace{}
	}
	if _, found := r.places[key]; !found && len(r.places) >= maxReaderQueues {
		return false
	}
	r.places[readerKey{strings.Clone(key.group), key.queue}] = known
	return true
}

// StandBy notes that what the consumer knows of a queue is going stale.
func (r *Reader) StandBy(group string, queue *Queue) error {
	if !r.set(readerKey{group, queue.name.ID}, readerPlace{knowledge: placeStale}) {
		return fmt.Errorf("%w: a connection with a standby can read at most %d queues", ErrLimit, maxReaderQueues)
	}
	return nil
}

// pull notes the offset of a pull.
func (r *Reader) pull(key readerKey, offset int64) knowledge {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.places[key]
	switch {
	case known.knowledge == placeCurrent:
	case known.knowledge != placeMoved:
		return known.knowledge
	case offset < known.to:
		known.knowledge = placeCurrent // the application has sought back
	case offset >= known.from:
		known.from = known.to // having read that far, it may commit it
	}
	known.lowest, known.highest = min(known.lowest, offset), max(known.highest, offset)
	r.places[key] = known
	return known.knowledge
}

// commit reports whether an offset may be stored, and whether the consumer has itself read up to it.
func (r *Reader) commit(key readerKey, offset int64) (allowed, reached bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.places[key]
	if known.knowledge == placeMoved && offset > known.to && offset != known.from {
		known.knowledge = placeCurrent
		r.places[key] = known
	}
	if known.knowledge == placeCurrent {
		return true, known.lowest <= offset && offset <= known.highest
	}
	return known.knowledge == placeUnknown, false
}

// AdmitPull returns the offset that a clustering consumer's pull must go on from, or ErrStandby. Without
// a reader the consumer is never moved. It may wait, but only on a queue's first pull and after a standby.
func (b *Broker) AdmitPull(ctx context.Context, reader *Reader, group string, queue *Queue, offset int64) (int64, error) {
	key, standby := readerKey{group, queue.name.ID}, b.StandsBy(group, Party{Wire: RocketMQ})
	switch {
	case standby && reader == nil:
		return offset, ErrStandby
	case standby:
		b.noteStandby(group, queue, offset)
		return offset, cmp.Or(reader.StandBy(group, queue), ErrStandby)
	case reader == nil:
		return offset, nil
	}
	known := reader.pull(key, offset)
	if known == placeMoved || known == placeCurrent {
		return offset, nil
	}
	next, err := b.moveOn(ctx, group, queue, offset, known == placeStale)
	switch {
	case err != nil:
		return offset, err
	case next == offset:
		reader.set(key, readerPlace{knowledge: placeCurrent, lowest: next, highest: next})
	default:
		reader.set(key, readerPlace{knowledge: placeMoved, from: offset, to: next, lowest: next, highest: next})
	}
	return next, nil
}

// noteStandby stores the offset of a standby's pull. If it cannot, the next pull does.
func (b *Broker) noteStandby(name string, queue *Queue, offset int64) {
	_, _ = b.sequencer.Decide(func(d *sequencer.Decision) error {
		group, decided := b.state.Groups[name], b.state.Queues[queue.name.ID]
		if group == nil || decided == nil || offset < 0 {
			return nil
		}
		switch stale := group.Stale(decided); {
		case stale != nil && stale.Offset == offset:
			stale.SeenAt, stale.Claimed = d.Now(), false
		case !b.awaitsOwner(d, stale): // of two standbys on one queue, the first keeps its place
			state.PutStale(d, name, decided, offset)
		}
		return nil
	})
}

func (b *Broker) awaitsOwner(d *sequencer.Decision, stale *state.Stale) bool {
	return stale != nil && !stale.Claimed && b.now()-max(stale.SeenAt, d.LoadedAt()) < reconnectMillis
}

// moveOn returns the committed offset if the pull is that of a former standby, and else the pull's own.
func (b *Broker) moveOn(ctx context.Context, name string, queue *Queue, offset int64, stoodBy bool) (int64, error) {
	if !b.Leading() {
		return offset, b.admitOnFollower(name, queue)
	}
	_, err := b.sequencer.Decide(func(d *sequencer.Decision) error {
		if decided := b.state.Queues[queue.name.ID]; decided != nil {
			if stale := b.state.Groups[name].Stale(decided); b.awaitsOwner(d, stale) && stale.Offset == offset {
				stale.Claimed, stoodBy = true, true
			}
		}
		return nil
	})
	if err != nil || !stoodBy {
		return offset, err
	}
	committed, found, err := b.Offset(ctx, name, queue)
	if !found || committed.Offset < 0 {
		return offset, err
	}
	return committed.Offset, err
}

// admitOffset reports whether one offset of a commit counts. Any other from RocketMQ shows that the
// stale one has served its purpose.
func admitOffset(d *sequencer.Decision, group *state.Group, queue *state.Queue, by committer, offset int64) bool {
	stale := group.Stale(queue)
	if stale == nil || by.Wire != RocketMQ {
		return true
	}
	if by.mayBeStale && stale.Offset == offset {
		return false
	}
	state.DeleteStale(d, group.Name, queue)
	return true
}

// CommitRead stores a RocketMQ client's offset, unless that is stale. A standby gets ErrStandby.
func (b *Broker) CommitRead(reader *Reader, group string, queue *Queue, offset int64) (*promise.Promise, error) {
	allowed, reached := reader.commit(readerKey{group, queue.name.ID}, offset)
	if !allowed {
		return nil, nil //nolint:nilnil // a nil promise is one that has been kept
	}
	// With no holder there is no consumer, and an operator may mean to go back to that very offset.
	_, held := b.Holder(group)
	by := committer{Party: Party{Wire: RocketMQ}, mayBeStale: held && !reached}
	return b.commitOffsets(group, by, []GroupOffset{{Queue: queue, Offset: offset, LeaderEpoch: -1, Wire: RocketMQ}})
}
