package broker_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/protocol/kafka"
)

// fate is what a simulated producer has been promised about one message.
type fate struct {
	notBefore int64
	// half is set until the message has its verdict.
	half, delayed bool
	// A cancellation that races the release may win or lose.
	fewest, most int
}

// An idempotent producer repeats each batch until it is acknowledged, through power losses and failed
// writes that also hit the releases, checks and archiving.
func TestDeferredMessagesArriveOnceOrNeverThroughFaults(t *testing.T) {
	for seed := range simulationSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			n := newNode(t, broker.Options{SyncFlush: true, Retention: 20 * time.Second, HalfCheckAfter: time.Second, HalfCheckInterval: 2 * time.Second})
			n.create("orders", 1, map[string]string{"retention.ms": "-1"})
			s := &deferralSimulation{node: n, random: rand.New(rand.NewPCG(seed, 3)), fates: map[string]*fate{}}
			s.arm()
			for range 150 {
				s.step()
			}
			for id, promised := range s.fates {
				if promised.half {
					s.deliver(actionRecord("rollback", id))
				}
			}
			n.files.SetHook(nil)
			s.recover()
			n.files.SetHook(nil)
			n.advanceUntil("nothing is pending", time.Second, func() bool {
				counts, err := n.Deferrals(t.Context())
				return err == nil && counts.Timers == 0
			})
			s.audit()
		})
	}
}

type deferralSimulation struct {
	*node
	random   *rand.Rand
	fates    map[string]*fate
	ids      []string
	sequence int32

	mu    sync.Mutex
	crash *memfs.FS
}

// arm plans the next fault.
func (s *deferralSimulation) arm() {
	files, failsWrite, random := s.files, s.random.IntN(3) == 0, rand.New(rand.NewPCG(s.random.Uint64(), 4))
	var remaining atomic.Int64
	remaining.Store(1 + s.random.Int64N(120))
	files.SetHook(func(operation memfs.Operation, _ string) error {
		switch left := remaining.Add(-1); {
		case left == 10 && failsWrite && operation != memfs.Sync:
			return syscall.EIO
		case left == 0:
			s.mu.Lock()
			defer s.mu.Unlock()
			s.crash = files.AfterPowerLoss(random, 0.7)
		}
		return nil
	})
}

// recover starts again from the crash, if there has been one.
func (s *deferralSimulation) recover() (crashed bool) {
	s.mu.Lock()
	crash := s.crash
	s.crash = nil
	s.mu.Unlock()
	if crash != nil {
		_ = s.Close()
		s.start(crash)
		s.arm()
	}
	return crash != nil
}

func (s *deferralSimulation) deliver(records ...kafka.Record) {
	s.advanceUntil("the batch is acknowledged", 100*time.Millisecond, func() bool {
		_, err := s.store("orders", 0, batchOf(kafka.Producer{ID: 1, Sequence: s.sequence}, 0, records...))
		if s.recover() || errors.Is(err, broker.ErrUnavailable) {
			return false
		}
		must(s.t, err)
		return true
	})
	s.sequence += int32(len(records))
}

func (s *deferralSimulation) step() {
	s.clock.Advance(time.Duration(s.random.IntN(700)) * time.Millisecond)
	runtime.Gosched()
	now, id := s.clock.Now().UnixMilli(), fmt.Sprint("m", len(s.ids))
	millis := s.random.Int64N([]int64{100, 5000, 90_000}[s.random.IntN(3)])
	value, delay := id+" "+strings.Repeat("x", s.random.IntN(8000)), fmt.Sprint(millis, "ms")
	switch choice := s.random.IntN(10); {
	case choice < 4 || len(s.ids) == 0:
		s.fates[id], s.ids = &fate{notBefore: now + millis, delayed: true, fewest: 1, most: 1}, append(s.ids, id)
		s.deliver(withHeaders(value, "twinmq-id", id, "twinmq-delay", delay))
	case choice < 6:
		record := withHeaders(value, "twinmq-id", id, "twinmq-half-group", "pay")
		s.fates[id], s.ids = &fate{half: true, delayed: choice == 5}, append(s.ids, id)
		if choice == 5 {
			record.Headers.Add([]byte("twinmq-delay"), []byte("3s"))
		}
		s.deliver(record)
	default:
		s.settle(s.ids[max(len(s.ids)-1-s.random.IntN(8), 0)], []string{"commit", "commit", "rollback", "cancel"}[choice-6], now)
	}
}

func (s *deferralSimulation) settle(id, action string, now int64) {
	s.deliver(actionRecord(action, id))
	switch promised := s.fates[id]; {
	case promised.half && action == "commit":
		if *promised = (fate{notBefore: now, delayed: promised.delayed, fewest: 1, most: 1}); promised.delayed {
			promised.notBefore += 3000
		}
	case promised.half && action == "rollback":
		*promised = fate{}
	case !promised.half && promised.delayed && action == "cancel":
		if promised.fewest = 0; s.clock.Now().UnixMilli() < promised.notBefore {
			promised.most = 0
		}
	}
}

func (s *deferralSimulation) audit() {
	copies := map[string]int{}
	for _, message := range s.pull("orders", 32, nil) {
		id, _, _ := strings.Cut(string(message.Body), " ")
		if copies[id]++; message.StoreTime < s.fates[id].notBefore {
			s.t.Errorf("%s came %d ms early", id, s.fates[id].notBefore-message.StoreTime)
		}
	}
	for id, promised := range s.fates {
		if copies[id] < promised.fewest || copies[id] > promised.most {
			s.t.Errorf("%s has %d copies, want %d to %d", id, copies[id], promised.fewest, promised.most)
		}
	}
}
