package crash

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A fate is how many copies of a deferred message may arrive.
type fate struct{ least, most int }

var (
	never      = fate{0, 0}
	once       = fate{1, 1}
	atMostOnce = fate{0, 1}
)

type delivery struct{ topic, value string }

type promise struct {
	fate      fate
	notBefore time.Time
}

// A deferredLedger holds what the broker promised about deferred messages. It is safe for concurrent use.
type deferredLedger struct {
	mutex    sync.Mutex
	promises map[delivery]promise
}

// expect replaces what was promised about a value. It must be called before the step that allows a delivery.
func (l *deferredLedger) expect(topic, value string, f fate, notBefore time.Time) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.promises[delivery{topic, value}] = promise{f, notBefore}
}

// checkArrival judges a record by its timestamp, and by the time at which a consumer had it.
func (l *deferredLedger) checkArrival(record *kgo.Record, at time.Time) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	promised, found := l.promises[delivery{record.Topic, string(record.Value)}]
	if !found {
		return fmt.Errorf("damaged: nobody sent %.60q to %s", record.Value, record.Topic)
	}
	if at.Before(promised.notBefore) || record.Timestamp.Before(promised.notBefore) {
		return fmt.Errorf("early: %q is due at %v, has the timestamp %v and was read at %v", record.Value, promised.notBefore, record.Timestamp, at)
	}
	return nil
}

// audit compares the ledger with all records of all topics.
func (l *deferredLedger) audit(records []*kgo.Record) error {
	copies := map[delivery]int{}
	for _, record := range records {
		if err := l.checkArrival(record, time.Now()); err != nil {
			return err
		}
		copies[delivery{record.Topic, string(record.Value)}]++
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for d, promised := range l.promises {
		if copies[d] < promised.fate.least {
			return fmt.Errorf("lost: %v", d)
		}
		if copies[d] > promised.fate.most {
			return fmt.Errorf("too many: %v has %d copies, and may have %d", d, copies[d], promised.fate.most)
		}
	}
	return nil
}

func TestDeferredAuditFindsEachKindOfFault(t *testing.T) {
	due := time.Now().Add(-time.Minute)
	l := &deferredLedger{promises: map[delivery]promise{}}
	l.expect("orders", "timer", once, due)
	l.expect("orders", "raced", atMostOnce, due)
	l.expect("orders", "cancelled", never, due)
	record := func(value string, at time.Time) *kgo.Record {
		return &kgo.Record{Topic: "orders", Value: []byte(value), Timestamp: at}
	}
	timer, raced := record("timer", due), record("raced", due)

	require.NoError(t, l.audit([]*kgo.Record{timer}))
	require.NoError(t, l.audit([]*kgo.Record{timer, raced}))
	require.ErrorContains(t, l.audit([]*kgo.Record{raced}), "lost")
	require.ErrorContains(t, l.audit([]*kgo.Record{timer, raced, raced}), "too many")
	require.ErrorContains(t, l.audit([]*kgo.Record{timer, record("cancelled", due)}), "too many")
	require.ErrorContains(t, l.audit([]*kgo.Record{timer, record("other", due)}), "damaged")
	require.ErrorContains(t, l.audit([]*kgo.Record{record("timer", due.Add(-time.Millisecond))}), "early")
	require.ErrorContains(t, l.checkArrival(timer, due.Add(-time.Millisecond)), "early")
}
