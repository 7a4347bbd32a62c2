// Package timer holds what the broker knows of deferred messages beside the messages themselves: the
// bitmap of those still pending, which is durable state, and the wheel that says when each is due,
// which is derived.
//
// The wheel may name a message twice, or one that is no longer pending. Only the bitmap, read inside
// a decision, says whether a message is released.
package timer

import (
	"math"
	"sync/atomic"

	"github.com/twinmq/twinmq/store"
)

const (
	// The wheel loads the next slot when less than leadMillis of timers are in memory.
	slotMillis, leadMillis = 500, 500
	// maxLoaded bounds one load, and so the wheel's memory however many timers share a moment.
	maxLoaded = 1 << 15
)

// Wheel orders timers by their due time. Only the next second is in memory. The far slots are
// on disk: a timer's due time is one of its keys in the store's index, which keeps keys sorted.
//
// Offer may be called from any goroutine, and all else from one.
type Wheel struct {
	*Schedule
	// horizon is the latest due time that has been or is being loaded.
	horizon atomic.Int64
	// cursor is the first index entry that has not been loaded.
	cursor store.IndexEntry
}

// NewWheel returns a wheel that has loaded nothing yet.
func NewWheel() *Wheel {
	wheel := &Wheel{Schedule: NewSchedule(), cursor: store.IndexEntry{Time: math.MinInt64}}
	wheel.horizon.Store(-1)
	return wheel
}

// Offer takes a timer that has just entered the index. One beyond the horizon is loaded from there.
func (w *Wheel) Offer(item Item) {
	if item.Due <= w.horizon.Load() {
		w.Add(item)
	}
}

// Turn loads the next slot if it is near. pending removes from a list the timers that are settled.
func (w *Wheel) Turn(now int64, index *store.Store, pending func([]Item) ([]Item, error)) error {
	if w.bound().Due > now+leadMillis || w.stocked() {
		return nil
	}
	// Raising the horizon first leaves no moment in which a timer is neither offered nor found.
	to := max(now+leadMillis+slotMillis, w.horizon.Load())
	w.horizon.Store(to)
	last := store.IndexEntry{Key: uint64(to), Time: math.MaxInt64}
	entries, err := index.SearchIndex(store.IndexSpan{From: w.cursor, To: last, Limit: maxLoaded})
	if err != nil {
		return err
	}
	items := make([]Item, len(entries))
	for number, entry := range entries {
		items[number] = Item{Due: int64(entry.Key), Offset: entry.Offset}
	}
	if items, err = pending(items); err != nil {
		return err
	}
	w.Add(items...)
	if w.cursor = (store.IndexEntry{Key: last.Key + 1, Time: math.MinInt64}); len(entries) == maxLoaded {
		w.cursor = entries[maxLoaded-1]
		w.cursor.Offset++
	}
	return nil
}

// Take removes and returns up to limit timers that are due, in order. It holds back any that one
// still on disk might precede.
func (w *Wheel) Take(now int64, limit int) []Item {
	bound := w.bound()
	if bound.Due > now {
		return w.Schedule.Take(now, limit)
	}
	return w.takeBefore(bound, limit)
}

// NextWork returns when Turn or Take next has something to do.
func (w *Wheel) NextWork() int64 {
	next, _ := w.Next()
	if w.stocked() {
		return next
	}
	return min(next, w.bound().Due-leadMillis)
}

// bound is the first timer that may still be on disk.
func (w *Wheel) bound() Item { return Item{Due: int64(w.cursor.Key), Offset: w.cursor.Offset} }

// stocked reports whether enough is in memory, and the first of it can be taken without a load.
func (w *Wheel) stocked() bool {
	first, count := w.first()
	return count >= maxLoaded && first.before(w.bound())
}
