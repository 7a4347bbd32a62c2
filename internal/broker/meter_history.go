package broker

import (
	"cmp"
	"slices"
	"time"
)

const (
	historySpan = 24 * time.Hour
	// historyDetail is how many times older than the gap between its neighbours a mark must be to go.
	historyDetail = 8
)

// History is how a count of messages has grown in the last day. Marks thin out with age, so it has
// under 150, and the start of a span is known to an eighth of that span.
type History struct{ marks []mark }

type mark struct{ time, total int64 }

// Total is the count since the broker started.
func (h *History) Total() int64 {
	if len(h.marks) == 0 {
		return 0
	}
	return h.marks[len(h.marks)-1].total
}

// Count is the growth in the latest span of time, of at most a day.
func (h *History) Count(span time.Duration) int64 {
	if len(h.marks) == 0 {
		return 0
	}
	from := h.marks[len(h.marks)-1].time - span.Milliseconds()
	next, _ := slices.BinarySearchFunc(h.marks, from, func(m mark, time int64) int { return cmp.Compare(m.time, time) })
	if next == 0 {
		return h.Total() - h.marks[0].total
	}
	before, after := h.marks[next-1], h.marks[next]
	share := float64(from-before.time) / float64(after.time-before.time)
	return h.Total() - before.total - int64(share*float64(after.total-before.total))
}

// Rate is Count by the second.
func (h *History) Rate(span time.Duration) float64 { return float64(h.Count(span)) / span.Seconds() }

// newHistory returns a count that was zero at a time.
func newHistory(time int64) History { return History{marks: []mark{{time, 0}}} }

func (h *History) clone() *History { return &History{marks: slices.Clone(h.marks)} }

// observe adds the count at a time. A clock that steps back is taken to stand still.
func (h *History) observe(now, total int64) {
	last := len(h.marks) - 1
	now = max(now, h.marks[last].time)
	if last > 0 && h.marks[last-1].total == total {
		h.marks[last].time = now
		if now-h.marks[last-1].time > historySpan.Milliseconds() && last > 1 {
			h.marks = slices.Clone(h.marks[last-1:])
		}
		return
	}
	h.marks = append(h.marks, mark{now, total})
	marks := h.marks
	kept := marks[:1]
	for i := 1; i < len(marks)-1; i++ {
		gap, age := marks[i+1].time-kept[len(kept)-1].time, now-marks[i+1].time
		switch {
		case now-marks[i].time > historySpan.Milliseconds():
			kept = append(kept[:0], marks[i])
		case gap*historyDetail > age:
			kept = append(kept, marks[i])
		}
	}
	kept = append(kept, mark{now, total})
	h.marks = kept
}
