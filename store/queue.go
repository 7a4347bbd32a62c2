package store

import (
	"errors"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/promise"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/store/internal/commitlog"
	"github.com/twinmq/twinmq/store/internal/consumequeue"
)

const maxConcurrentScans = 64

// ErrDeleted marks a read of a batch that was reclaimed after it was located.
var ErrDeleted = commitlog.ErrDeleted

// Location is a batch's entry in its queue's index.
type Location = consumequeue.Entry

// Queue reads one queue's committed batches. Scan, Search and Load may wait for the disk.
type Queue struct {
	store *Store
	id    uint64
	index *consumequeue.Queue
}

// Queue returns the queue with that id, which is empty until a batch names it. Ids are never reused.
func (s *Store) Queue(id uint64) Queue { return Queue{store: s, id: id, index: s.queues.Queue(id)} }

// Bounds returns the first offset that may be read, and the one after the last.
func (q Queue) Bounds() (start, end int64) { return q.index.Bounds() }

// Ends returns the first and last batch that are still stored, if there are any. For a moment after
// a trim the first may lie below the start.
func (q Queue) Ends() (first, last Location, found bool) { return q.index.Ends() }

// Dropped reports whether the queue was deleted.
func (q Queue) Dropped() bool { return q.index.Dropped() }

// Watch arranges one wake for the next commit to the queue, or its deletion. It reports false, and
// arranges nothing, if the end is past the offset already or the queue is gone.
func (q Queue) Watch(offset int64, waker promise.Waker) bool { return q.index.Watch(offset, waker) }

// Unwatch undoes Watch.
func (q Queue) Unwatch(waker promise.Waker) { q.index.Unwatch(waker) }

// Search returns the first batch for which matches holds, which must then hold for all later ones.
func (q Queue) Search(matches func(*Location) bool) (location Location, found bool, err error) {
	err = q.store.withRebuild(func() (err error) {
		location, found, err = q.index.Search(matches)
		return err
	})
	return location, found && matches(&location), err
}

// Scan visits the batches in order from the one that holds or follows an offset, until visit
// returns false or an error.
func (q Queue) Scan(offset int64, visit func(Location) (more bool, err error)) error {
	q.store.scans <- struct{}{}
	defer func() { <-q.store.scans }()
	return q.store.withRebuild(func() error {
		return q.index.Scan(offset, func(location Location) (bool, error) {
			offset = location.EndOffset() // where to go on after a rebuild
			return visit(location)
		})
	})
}

// Load appends a batch's Kafka form to into, verified, and returns it with its envelope. The
// envelope lies just past the buffer's length, and is valid until the buffer next grows.
func (q Queue) Load(location Location, into *buffer.Buffer) (records kafka.Batch, envelope []byte, err error) {
	before := len(into.Bytes)
	body := into.Extend(int(location.Size))
	into.Bytes = into.Bytes[:before]
	if err := q.store.log.ReadAt(body, location.Position); err != nil {
		return nil, nil, err
	}
	records, envelope, err = splitBatch(body, q.id)
	if err == nil && (records.BaseOffset() != location.BaseOffset || records.LeaderEpoch() != location.Term) {
		err = errors.New("the batch's offset or term differs from its index entry")
	}
	if err != nil {
		return nil, nil, q.store.log.Damaged(location.Position, err.Error())
	}
	into.Bytes = into.Bytes[:before+len(records)]
	return records, envelope, nil
}
