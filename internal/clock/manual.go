package clock

import (
	"slices"
	"sync"
	"time"
)

// Manual is a Clock that moves only through Advance.
type Manual struct {
	mu     sync.Mutex
	now    time.Time
	timers []*manualTimer // in the order they were set, which breaks ties
}

type manualTimer struct {
	clock *Manual
	due   time.Time
	run   func()
}

// NewManual returns a clock that stands at start.
func NewManual(start time.Time) *Manual { return &Manual{now: start} }

// Now implements Clock.
func (m *Manual) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// AfterFunc implements Clock.
func (m *Manual) AfterFunc(delay time.Duration, f func()) Timer {
	timer := &manualTimer{clock: m, run: f}
	timer.Reset(delay)
	return timer
}

// Pending counts the timers that have neither run nor been stopped.
func (m *Manual) Pending() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.timers)
}

// Advance moves the time on, and runs each function that falls due at its own time, on the caller.
func (m *Manual) Advance(by time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	target := m.now.Add(by)
	for len(m.timers) > 0 {
		next := slices.MinFunc(m.timers, func(a, b *manualTimer) int { return a.due.Compare(b.due) })
		if next.due.After(target) {
			break
		}
		m.remove(next)
		if next.due.After(m.now) {
			m.now = next.due
		}
		m.mu.Unlock()
		next.run()
		m.mu.Lock()
	}
	m.now = target
}

func (m *Manual) remove(timer *manualTimer) bool {
	index := slices.Index(m.timers, timer)
	if index >= 0 {
		m.timers = slices.Delete(m.timers, index, index+1)
	}
	return index >= 0
}

func (t *manualTimer) Stop() bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	return t.clock.remove(t)
}

func (t *manualTimer) Reset(delay time.Duration) bool {
	t.clock.mu.Lock()
	defer t.clock.mu.Unlock()
	pending := t.clock.remove(t)
	t.due = t.clock.now.Add(delay)
	t.clock.timers = append(t.clock.timers, t)
	return pending
}
