package bench

import (
	"fmt"
	"math"
	"sync"
)

// ledger records which of a round's messages have been read. It is safe for concurrent use.
type ledger struct {
	// complete is closed once the expected number of messages has arrived.
	complete chan struct{}

	mutex    sync.Mutex
	seen     []uint64 // a bit for each message
	arrived  int
	expected int // unknown, and so out of reach, until sending has ended
}

func newLedger(capacity int) *ledger {
	return &ledger{complete: make(chan struct{}), seen: make([]uint64, capacity/64+1), expected: math.MaxInt}
}

// arrive enters a message that was sent; index must be below the ledger's capacity.
func (l *ledger) arrive(index int) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.has(index) {
		return fmt.Errorf("message %d arrived twice", index)
	}
	l.seen[index/64] |= 1 << (index % 64)
	if l.arrived++; l.arrived == l.expected {
		close(l.complete)
	}
	return nil
}

// expect says, once, that the messages below count were sent.
func (l *ledger) expect(count int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.expected = count; l.arrived == count {
		close(l.complete)
	}
}

// missing describes the expected messages that have not arrived, or returns nil.
func (l *ledger) missing() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for index := range l.expected {
		if !l.has(index) {
			return fmt.Errorf("%d of %d acknowledged messages did not arrive; the first is message %d",
				l.expected-l.arrived, l.expected, index)
		}
	}
	return nil
}

func (l *ledger) has(index int) bool { return l.seen[index/64]&(1<<(index%64)) != 0 }
