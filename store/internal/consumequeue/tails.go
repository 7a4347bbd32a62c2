package consumequeue

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
)

// Writing to a queue's file costs as much as storing several messages, however little is written. So
// where very many queues each get a few batches, their tails stay in memory until they are worth it, and
// travel in the checkpoints meanwhile.
const (
	// freshEntries is how many entries, of 32 MiB together, may come between two checkpoints.
	freshEntries = 1 << 19
	// A Shorten writes at least this many tails, so those of idle queues do not stay for ever.
	leastWritten = 1024
	// A queue's share of the entries that stay, and the bound on all, of 96 MiB.
	keptPerQueue, mostKept = 16, 3 << 19

	tailHeaderSize = 8 + 8 + 4
)

// Crowded reports whether the tails have grown enough to call for a Shorten.
func (s *Set) Crowded() bool { return s.buffered.Load() > s.kept.Load()+freshEntries }

// Flush writes every tail, without syncing.
func (s *Set) Flush() error { return s.writeLongest(0) }

// Shorten writes the longest tails, without syncing. Tails returns the others.
func (s *Set) Shorten() error { return s.writeLongest(min(keptPerQueue*s.Count(), mostKept)) }

func (s *Set) writeLongest(mayKeep int) error {
	type tail struct {
		queue  *Queue
		length int
	}
	var tails []tail
	kept := 0
	for _, queue := range s.All() {
		queue.mu.Lock()
		if length := len(queue.tail); length > 0 {
			tails, kept = append(tails, tail{queue, length}), kept+length
		}
		queue.mu.Unlock()
	}
	slices.SortFunc(tails, func(a, b tail) int { return cmp.Or(b.length-a.length, cmp.Compare(a.queue.id, b.queue.id)) })
	for written, next := range tails {
		if written >= leastWritten && kept <= mayKeep {
			break
		}
		next.queue.flushMu.Lock()
		err := next.queue.flush(false)
		next.queue.flushMu.Unlock()
		if err != nil {
			return err
		}
		kept -= next.length
	}
	s.kept.Store(int64(kept))
	return nil
}

// Tails encodes the entries that no file holds: for each queue its id, the first one's number, their
// count, and the entries. All before them have been written.
func (s *Set) Tails() []byte {
	encoded := make([]byte, 0, s.buffered.Load()*(EntrySize+tailHeaderSize/4))
	for _, queue := range s.All() {
		queue.mu.Lock()
		if first := queue.count - int64(len(queue.tail)); first < queue.count {
			encoded = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(encoded, queue.id), uint64(first))
			encoded = binary.BigEndian.AppendUint32(encoded, uint32(len(queue.tail)))
			for index := range queue.tail {
				encoded = queue.tail[index].AppendTo(encoded, queue.id, first+int64(index))
			}
		}
		queue.mu.Unlock()
	}
	return encoded
}

// RestoreTails follows Restore, with Tails as of then or later. It leaves out the later entries.
func (s *Set) RestoreTails(encoded []byte) error {
	for len(encoded) >= tailHeaderSize {
		id, first, count := binary.BigEndian.Uint64(encoded), int64(binary.BigEndian.Uint64(encoded[8:])), int64(binary.BigEndian.Uint32(encoded[16:]))
		entries := encoded[tailHeaderSize:]
		if count*EntrySize > int64(len(entries)) {
			break
		}
		encoded = entries[count*EntrySize:]
		queue := s.Find(id)
		if queue == nil || first >= queue.count {
			continue
		}
		if first < 0 || queue.count-first > count {
			return errors.New("a queue's newest entries are missing")
		}
		queue.tail = make([]Entry, queue.count-first)
		for index := range queue.tail {
			if !queue.tail[index].Decode(entries[index*EntrySize:], id, first+int64(index)) {
				return errors.New("a queue's newest entries do not match their checksums")
			}
		}
		s.kept.Store(s.buffered.Add(int64(len(queue.tail))))
	}
	if len(encoded) > 0 {
		return errors.New("the queues' newest entries are cut short")
	}
	return nil
}
