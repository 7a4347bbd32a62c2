package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sort"
	"sync"

	"github.com/twinmq/twinmq/store/internal/commitlog"
)

const (
	// A landmark is kept for about each landmarkGap of the newest log. Older entries are found from the
	// start of their segment.
	landmarkGap, maxLandmarks = 1 << 20, 4096
	termStartSize             = 16
)

// history is what a group's other members may ask about the committed entries.
type history struct {
	mu   sync.Mutex
	last commitlog.Cursor
	// terms has the first index of each term since the log began.
	terms []termStart
	// members is the body of the newest KindMembers fact.
	members   []byte
	landmarks []commitlog.Cursor
}

type termStart struct{ term, index uint64 }

func (h *history) note(end commitlog.Cursor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.terms) == 0 || end.Term != h.last.Term {
		h.terms = append(h.terms, termStart{end.Term, end.Index})
	}
	if count := len(h.landmarks); count == 0 || end.Position-h.landmarks[count-1].Position >= landmarkGap {
		h.landmarks = append(h.landmarks[max(count+1-maxLandmarks, 0):], end)
	}
	h.last = end
}

func (h *history) setMembers(body []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.members = bytes.Clone(body)
}

func (h *history) end() commitlog.Cursor {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

// snapshot encodes the number of terms, each with its first index, and then the members.
func (h *history) snapshot() []byte {
	h.mu.Lock()
	defer h.mu.Unlock()
	encoded := binary.BigEndian.AppendUint32(nil, uint32(len(h.terms)))
	for _, start := range h.terms {
		encoded = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(encoded, start.term), start.index)
	}
	return append(encoded, h.members...)
}

func (h *history) restore(encoded []byte, last commitlog.Cursor) error {
	if h.last = last; last.Index == 0 {
		return nil
	}
	if len(encoded) < 4 || int64(binary.BigEndian.Uint32(encoded))*termStartSize > int64(len(encoded)-4) {
		return errors.New("the list of terms is cut short")
	}
	rest := encoded[4:]
	for range binary.BigEndian.Uint32(encoded) {
		h.terms, rest = append(h.terms, termStart{binary.BigEndian.Uint64(rest), binary.BigEndian.Uint64(rest[8:])}), rest[termStartSize:]
	}
	h.members, h.landmarks = bytes.Clone(rest), []commitlog.Cursor{last}
	return nil
}

// Members returns the body of the newest committed KindMembers fact, which must not be changed. It is
// empty for a lone node.
func (s *Store) Members() []byte {
	s.history.mu.Lock()
	defer s.history.mu.Unlock()
	return s.history.members
}

// LastCommitted is the stamp of the newest committed entry.
func (s *Store) LastCommitted() Stamp { return s.history.end().Stamp }

// TermAt returns the term of a committed entry, also of a deleted one.
func (s *Store) TermAt(index uint64) uint64 {
	h := &s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if after := sort.Search(len(h.terms), func(at int) bool { return h.terms[at].index > index }); after > 0 {
		return h.terms[after-1].term
	}
	return 0
}

// FirstIndex is that of the oldest entry that ReadEntries can find.
func (s *Store) FirstIndex() uint64 {
	next := s.LastCommitted().Index + 1
	if first, found := s.log.FirstStamp(s.log.Start()); found {
		return min(first.Index, next)
	}
	return next
}

// Bookmark is where a reader of entries stopped. The zero value is nowhere.
type Bookmark struct{ cursor commitlog.Cursor }

var errEnoughRead = errors.New("enough has been read")

// ReadEntries returns committed entries from one index through another, or fewer once they pass
// maxBytes. The caller releases them. It may wait for the disk.
func (s *Store) ReadEntries(from, through uint64, maxBytes int, at *Bookmark) (entries []*Entry, err error) {
	visit := func(read *commitlog.Entry) error {
		if read.Index < from {
			return nil
		}
		if read.Index != from+uint64(len(entries)) {
			return ErrDeleted
		}
		entry := new(Entry)
		copy(entry.Receive(read.Stamp, len(read.Body)), read.Body)
		entries, maxBytes, at.cursor = append(entries, entry), maxBytes-len(read.Body), read.Cursor
		if read.Index == through || maxBytes <= 0 {
			return errEnoughRead
		}
		return nil
	}
	end := s.history.end().Position
	if after, found := s.cursorBefore(from, at.cursor); found {
		err = s.log.Scan(after, end, visit)
	} else {
		starts := s.log.SegmentsFrom(0)
		later := sort.Search(len(starts), func(index int) bool {
			first, found := s.log.FirstStamp(starts[index])
			return !found || first.Index > from
		})
		err = s.log.ScanFrom(starts[max(later-1, 0)], end, visit)
	}
	if len(entries) > 0 {
		return entries, nil
	}
	if err == nil {
		err = fmt.Errorf("entry %d is not committed", from)
	}
	return nil, err
}

// cursorBefore returns the nearest known point before an entry, if the log still holds it.
func (s *Store) cursorBefore(index uint64, bookmark commitlog.Cursor) (nearest commitlog.Cursor, found bool) {
	h := &s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	nearest.Position = math.MinInt64
	if after := sort.Search(len(h.landmarks), func(at int) bool { return h.landmarks[at].Index >= index }); after > 0 {
		nearest = h.landmarks[after-1]
	}
	if bookmark.Index < index && bookmark.Index > nearest.Index {
		nearest = bookmark
	}
	return nearest, nearest.Position >= s.log.Start()
}

// Uncommitted hands over the entries that Recover found and could not tell to be committed, because
// they were a group's. The caller commits or drops them, in order, and releases them.
func (s *Store) Uncommitted() (entries []*Entry) {
	entries, s.uncommitted = s.uncommitted, nil
	return entries
}

// DropAfter removes for good the entries after one that is appended and not committed, or with nil all
// that are not committed. Only one who is both appender and committer may call it.
func (s *Store) DropAfter(entry *Entry) error {
	end := s.committed
	if entry != nil {
		end = entry.end
	}
	if err := s.log.Truncate(end); err != nil {
		return fmt.Errorf("%w: %w", ErrSyncFailed, err)
	}
	return nil
}
