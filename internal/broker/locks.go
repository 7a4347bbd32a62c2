package broker

import (
	"context"
	"fmt"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/promise"
)

// lockMillis is twice as long as a client trusts a lock that it could not renew.
const lockMillis = 60_000

// LockQueues grants or renews an ordered consumer's hold on each queue that is free, its own, or
// not renewed for a minute. Owners are durable, so a restart gives no queue to two clients.
// A standby gets none.
func (b *Broker) LockQueues(ctx context.Context, name, client string, queues []*Queue) (granted []bool, err error) {
	if client == "" {
		return nil, fmt.Errorf("%w: a lock needs a client id", ErrInvalidName)
	}
	granted = make([]bool, len(queues))
	err = b.sequencer.Commit(ctx, func(d *sequencer.Decision) error {
		group, err := b.admitGroup(name)
		if err != nil || b.StandsBy(name, Party{Wire: RocketMQ}) {
			return err
		}
		d.HandsOutIdentity()
		taken := b.decidedQueues(queues, func(index int, queue *state.Queue) bool {
			lock := group.Lock(queue)
			if lock != nil && lock.Client == client {
				lock.RenewedAt, granted[index] = d.Now(), true
				return false
			}
			granted[index] = lock == nil || lapsed(d, lock)
			return granted[index]
		})
		if len(taken) > 0 {
			state.PutLocks(d, name, client, taken)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return granted, nil
}

// GroupHoldsLocks reports whether a client of the group has a lock that has not lapsed.
func (b *Broker) GroupHoldsLocks(name string) (holds bool) {
	// If the sequencer refuses, so it will the send that this is asked for.
	_, _ = b.sequencer.Decide(func(d *sequencer.Decision) error {
		for lock := range b.state.Groups[name].Locks() {
			if holds = !lapsed(d, lock); holds {
				break
			}
		}
		return nil
	})
	return holds
}

func lapsed(d *sequencer.Decision, lock *state.Lock) bool {
	return d.Now()-max(lock.RenewedAt, d.LoadedAt()) > lockMillis
}

// UnlockQueues frees those of the queues that the client holds.
func (b *Broker) UnlockQueues(name, client string, queues []*Queue) (*promise.Promise, error) {
	return b.sequencer.Decide(func(d *sequencer.Decision) error {
		held := b.decidedQueues(queues, func(_ int, queue *state.Queue) bool {
			lock := b.state.Groups[name].Lock(queue)
			return lock != nil && lock.Client == client
		})
		if len(held) > 0 {
			state.PutLocks(d, name, "", held)
		}
		return nil
	})
}
