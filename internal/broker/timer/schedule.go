package timer

import (
	"math"
	"sync"

	"github.com/twinmq/twinmq/internal/promise"
)

// Item is a deferred message's offset and when it is due, in Unix milliseconds.
type Item struct{ Due, Offset int64 }

// before breaks ties by offset, which keeps equal delays in their order.
func (a Item) before(b Item) bool { return a.Due < b.Due || a.Due == b.Due && a.Offset < b.Offset }

// Never is the time of an empty schedule's next item.
const Never = math.MaxInt64

// Schedule is items in memory, earliest first. It is safe for concurrent use.
type Schedule struct {
	// Changed is woken when an item becomes the earliest.
	Changed promise.Signal

	mu   sync.Mutex
	heap []Item
}

// NewSchedule returns an empty schedule.
func NewSchedule() *Schedule { return &Schedule{Changed: promise.NewSignal()} }

// Add inserts items.
func (s *Schedule) Add(items ...Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, item := range items {
		at := len(s.heap)
		s.heap = append(s.heap, item)
		for ; at > 0 && item.before(s.heap[(at-1)/2]); at = (at - 1) / 2 {
			s.heap[at] = s.heap[(at-1)/2]
		}
		if s.heap[at] = item; at == 0 {
			s.Changed.Wake()
		}
	}
}

// Next returns when the earliest item is due, and how many there are.
func (s *Schedule) Next() (due int64, count int) {
	first, count := s.first()
	return first.Due, count
}

func (s *Schedule) first() (item Item, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.heap) == 0 {
		return Item{Due: Never}, 0
	}
	return s.heap[0], len(s.heap)
}

// Take removes and returns, in order and each once, up to limit items that are due by a time.
func (s *Schedule) Take(now int64, limit int) []Item {
	return s.takeBefore(Item{Due: now + 1, Offset: -1}, limit)
}

func (s *Schedule) takeBefore(bound Item, limit int) (taken []Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(taken) < limit && len(s.heap) > 0 && s.heap[0].before(bound) {
		if first := s.pop(); len(taken) == 0 || taken[len(taken)-1] != first {
			taken = append(taken, first)
		}
	}
	if len(s.heap) == 0 && cap(s.heap) > 1<<12 {
		s.heap = nil
	}
	return taken
}

func (s *Schedule) pop() Item {
	first, last := s.heap[0], s.heap[len(s.heap)-1]
	s.heap = s.heap[:len(s.heap)-1]
	at := 0
	for child := 1; child < len(s.heap); at, child = child, 2*child+1 {
		if child+1 < len(s.heap) && s.heap[child+1].before(s.heap[child]) {
			child++
		}
		if !s.heap[child].before(last) {
			break
		}
		s.heap[at] = s.heap[child]
	}
	if at < len(s.heap) {
		s.heap[at] = last
	}
	return first
}
