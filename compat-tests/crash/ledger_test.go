package crash

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// A stream is what one producer sends to one partition, numbered from zero.
type stream struct {
	name string
	// idempotent streams are retried until they succeed, so they may have no gaps and no swaps.
	// The others send each message once, and one that was never acknowledged may or may not be there.
	idempotent bool
}

// value is a function of the message's identity, so the ledger need not keep it.
func (s stream) value(number int) string {
	return fmt.Sprintf("%s %d ", s.name, number) + strings.Repeat(string(rune('a'+number%26)), number*37%400)
}

type message struct {
	stream stream
	number int
}

// A ledger holds what one partition promised. It is safe for concurrent use.
type ledger struct {
	mutex        sync.Mutex
	streams      map[string]stream
	acknowledged map[message]int64
}

func newLedger(streams ...stream) *ledger {
	l := &ledger{streams: map[string]stream{}, acknowledged: map[message]int64{}}
	for _, s := range streams {
		l.streams[s.name] = s
	}
	return l
}

func (l *ledger) acknowledge(m message, offset int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.acknowledged[m] = offset
}

// audit compares the ledger with a partition's values, indexed by offset.
func (l *ledger) audit(log []string) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	stored, next := make(map[message]int64, len(log)), map[stream]int{}
	for offset, value := range log {
		var name string
		var m message
		_, err := fmt.Sscan(value, &name, &m.number)
		if m.stream = l.streams[name]; err != nil || m.number < 0 || value != m.stream.value(m.number) {
			return fmt.Errorf("damaged: nobody sent %.60q, at offset %d", value, offset)
		}
		if earlier, repeated := stored[m]; repeated {
			return fmt.Errorf("repeated: %v is at offsets %d and %d", m, earlier, offset)
		}
		if m.stream.idempotent && m.number != next[m.stream] {
			return fmt.Errorf("out of order: %v is at offset %d, where number %d is due", m, offset, next[m.stream])
		}
		stored[m], next[m.stream] = int64(offset), m.number+1
	}
	for m, promised := range l.acknowledged {
		if offset, found := stored[m]; !found {
			return fmt.Errorf("lost: %v was acknowledged at offset %d", m, promised)
		} else if offset != promised {
			return fmt.Errorf("moved: %v was acknowledged at offset %d, and is at %d", m, promised, offset)
		}
	}
	return nil
}

func TestAuditFindsEachKindOfFault(t *testing.T) {
	retried, once := stream{"retried", true}, stream{"once", false}
	l := newLedger(retried, once)
	l.acknowledge(message{retried, 0}, 0)
	l.acknowledge(message{retried, 1}, 1)
	l.acknowledge(message{once, 1}, 2)
	first, second, other := retried.value(0), retried.value(1), once.value(1)

	require.NoError(t, l.audit([]string{first, second, other}))
	require.NoError(t, l.audit([]string{first, second, other, once.value(0)}))
	for fault, log := range map[string][]string{
		"lost":         {first, second},
		"repeated":     {first, second, other, second},
		"out of order": {second, first, other},
		"moved":        {first, other, second},
		"damaged":      {first, second[:len(second)-1], other},
	} {
		require.ErrorContains(t, l.audit(log), fault)
	}
}
