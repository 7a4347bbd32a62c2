package broker

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"math"
	"slices"

	"github.com/twinmq/twinmq/internal/broker/lease"
	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/property"
)

// A taking reads outside the sequencer what one decision then leases. A group's takings from one queue go
// in turn, so only a settlement or a reset can come between the two.
type taking struct {
	*receiver
	topic *Topic
	queue *Queue
	// from is the group's next offset as it was seen, and next where the read has got to.
	from, next        int64
	room, waitingRoom int
	// busy has the keys behind which a new message must wait.
	busy map[uint64]int
	// gone is the due leases whose messages have expired or were compacted away.
	gone []lease.Lease
	// waiting is the new leases that are not delivered.
	waiting []lease.Lease
}

// messageGroupOf is stored with leases, so it must never change.
func messageGroupOf(message *Message) uint64 {
	name, _ := message.Properties.Get(property.MessageGroup)
	hash := fnv.New64a()
	_, _ = hash.Write(name) // it never fails
	return hash.Sum64() | 1
}

func (r *receiver) takeFrom(ctx context.Context, queue *Queue) error {
	desk := r.core.desks.open(deskName{group: r.Group, queues: queue.name.ID})
	defer r.core.desks.close(desk)
	desk.turn <- struct{}{}
	defer func() { <-desk.turn }()

	t := &taking{receiver: r, topic: r.core.TopicByID(queue.TopicID), queue: queue}
	var due, spent []lease.Lease
	var place leasePlace
	var decided *state.Queue
	looked := r.core.sequencer.Peek(func() {
		if place, decided = r.placeOn(queue); r.Ordered {
			t.busy = place.window.Keys()
		}
		due, spent = place.window.Due(r.core.now(), r.MaxMessages-len(r.deliveries), r.MaxDeliveries)
		t.waitingRoom = maxWaitingLeases - place.window.Waiting()
	})
	if !looked {
		return errReloading
	} else if decided == nil || t.topic == nil {
		return queue.deleted()
	}
	t.from, t.next, t.room = place.next, place.next, place.room
	if _, end := queue.Bounds(); t.from < 0 {
		var err error
		if t.next, err = r.Start(queue); err != nil {
			return err
		}
	} else if place.window == nil {
		t.next = min(t.next, end)
	}
	// While the disk refuses dead letters, the other messages go on.
	burial := r.core.bury(ctx, r.Group, queue, spent)
	before := len(r.deliveries)
	err := t.readAgain(due)
	again := len(r.deliveries) - before
	if err == nil {
		err = t.readNew()
	}
	if t.next != t.from || len(spent)+len(t.gone) > 0 {
		r.idleRounds = 0
	}
	return cmp.Or(t.decide(before, again), err, burial)
}

// add takes a lease as it is before this delivery.
func (t *taking) add(held lease.Lease, message *Message) {
	delivery, size := Delivery{Queue: t.queue, Lease: held}, t.sizeOf(message)
	if t.OffsetsOnly && message.Codec != mapping.BodyPlain {
		// It is served inflated, or as it is if that fails.
		plain, _ := t.core.InflateBody(message.Codec, message.Body)
		size += len(plain)
	} else if !t.OffsetsOnly {
		own, bytes := *message, slices.Concat(message.Body, message.Properties)
		own.Body, own.Properties = slices.Clip(bytes[:len(own.Body)]), bytes[len(own.Body):]
		delivery.Message = &own
	}
	t.deliveries, t.size = append(t.deliveries, delivery), t.size+size
}

func (t *taking) sizeOf(message *Message) int {
	if t.OffsetsOnly {
		return message.RecordSize
	}
	return len(message.Body) + len(message.Properties)
}

func (t *taking) fits(message *Message) bool {
	if !t.full() && len(t.deliveries) > 0 && t.size+t.sizeOf(message) > t.MaxBytes {
		t.size = t.MaxBytes // no later message may overtake this one
	}
	return !t.full()
}

// readAgain leaves the receiver's filter out: a message that was once wanted stays the group's to finish.
func (t *taking) readAgain(due []lease.Lease) error {
	const longestSkip = 64
	pass := func(before int64) {
		for len(due) > 0 && due[0].Offset < before {
			t.gone, due = append(t.gone, due[0]), due[1:]
		}
	}
	for len(due) > 0 && !t.full() {
		from := due[0].Offset
		_, err := t.core.ReadMessages(t.topic, int(t.queue.Index), from, math.MaxInt, nil, func(message *Message) bool {
			if pass(message.Offset); len(due) == 0 || due[0].Offset-message.Offset > longestSkip {
				return false
			}
			if due[0].Offset == message.Offset && t.fits(message) {
				t.add(due[0], message)
				due = due[1:]
			}
			return len(due) > 0 && !t.full()
		})
		if err != nil && !errors.Is(err, ErrOffsetOutOfRange) {
			return err
		} else if !t.full() {
			pass(from + 1)
		}
	}
	return nil
}

func (t *taking) readNew() (err error) {
	start, _ := t.queue.Bounds()
	t.next = max(t.next, start)
	if t.full() || t.room <= 0 || t.next >= t.queue.End(ReadCommitted) {
		return nil
	}
	var wanted *Filter
	if t.Filter != nil {
		wanted = t.Filter(t.queue)
	}
	span := PullSpan{From: t.next}
	t.next, err = t.core.ReadMessages(t.topic, int(t.queue.Index), t.next, t.room, wanted, func(message *Message) bool {
		fresh := lease.Lease{Offset: message.Offset}
		if t.Ordered {
			fresh.Key = messageGroupOf(message)
		}
		switch {
		case t.full() || t.Ordered && len(t.waiting) >= t.waitingRoom:
			return false
		case t.busy[fresh.Key] > 0:
			t.waiting = append(t.waiting, fresh)
		case t.fits(message):
			t.add(fresh, message)
		default:
			return false
		}
		span.Messages, span.Last = span.Messages+1, message.Offset
		return true
	})
	span.Next = t.next
	t.core.CountPull(t.Group, t.queue, span)
	if errors.Is(err, ErrOffsetOutOfRange) {
		return nil // retention has just passed it
	}
	return err
}

// decide leases the deliveries from an index on. So many of them are delivered again, and are taken back if they
// were settled since they were read.
func (t *taking) decide(first, again int) error {
	read := t.deliveries[first:]
	if t.deliveries = t.deliveries[:first]; len(read)+len(t.gone) == 0 && t.next == t.from {
		return nil
	}
	committed, err := t.core.sequencer.Decide(func(d *sequencer.Decision) error {
		group, err := t.core.admitGroup(t.Group)
		place, decided := t.placeOn(t.queue)
		if err != nil || decided == nil || place.next != t.from {
			return err
		}
		var changes state.LeaseChanges
		for _, gone := range t.gone {
			changes.Finish(gone.Offset)
		}
		for index, delivery := range read {
			if index < again && !stillHas(place.window, delivery.Lease) {
				if delivery.Key != 0 {
					// The later ones of its key must not overtake it.
					t.deliveries = t.deliveries[:first]
					return nil
				}
				continue
			}
			delivery.Count, delivery.Until = delivery.Count+1, d.Now()+ceilMillis(t.Invisibility)
			delivery.Token = cmp.Or(min(t.Holder, 0), max(d.Now(), delivery.Token+1))
			changes.Put(delivery.Lease)
			t.deliveries = append(t.deliveries, delivery)
		}
		for _, waiting := range t.waiting {
			changes.Put(waiting)
		}
		t.core.emitLeases(d, t.Group, group, t.queue, t.next, &changes)
		// The log's own leases count no message that a power loss took.
		if _, clamped := group.Clamp(decided); clamped {
			state.ReleaseClamp(d, t.Group, decided)
		}
		t.core.noteUse(d, t.Group, t.Wire == RocketMQ)
		return nil
	})
	if err != nil {
		t.deliveries = t.deliveries[:first]
	}
	t.commits = append(t.commits, committed)
	return err
}

func stillHas(window *lease.Window, seen lease.Lease) bool {
	found := window.Between(seen.Offset, seen.Offset+1)
	return len(found) == 1 && found[0] == seen
}
