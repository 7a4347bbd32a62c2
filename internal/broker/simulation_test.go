package broker_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/promise"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
	"github.com/twinmq/twinmq/protocol/kafka"
)

// simulationSeeds is raised by the build tag verify.
var simulationSeeds uint64 = 24

// A seed fixes the workload, the file operation at which each crash falls and which unsynced
// sectors and names survive it. The broker's goroutines still interleave freely.
func TestCrashesLoseNothingUnderSyncAndOnlyASuffixUnderAsync(t *testing.T) {
	var lost [2]atomic.Int64
	for mode, syncFlush := range []bool{false, true} {
		for seed := range simulationSeeds {
			t.Run(fmt.Sprintf("sync=%v/seed=%d", syncFlush, seed), func(t *testing.T) {
				s := &simulation{random: rand.New(rand.NewPCG(seed, 1)), node: &node{t: t, files: memfs.New(), clock: clock.NewManual(epoch)}}
				s.options = broker.Options{DataDir: "/data", SyncFlush: syncFlush, SegmentSize: 64 << 10, Clock: s.clock, Logger: slog.New(slog.DiscardHandler)}
				if s.expires = seed%2 == 0; s.expires {
					s.options.Retention = 10 * time.Second
				}
				for range 6 {
					s.live()
				}
				lost[mode].Add(int64(s.lost))
			})
		}
	}
	if lost[0].Load() == 0 {
		t.Error("no power loss took back an acknowledged async write, so the simulation drops nothing")
	}
	equal(t, "the acknowledged steps lost under sync flushing", lost[1].Load(), 0)
}

// step is one change, in the order of the log.
type step struct {
	topic     string
	partition int
	// A step creates its topic, stores values at an offset, or commits an offset.
	creates bool
	values  []string
	offset  int64
	// idempotent is a batch to send again after the crash.
	idempotent kafka.Batch
	gate       *promise.Promise
}

type simulation struct {
	*node
	random  *rand.Rand
	expires bool
	serial  int
	// lost counts acknowledged steps that a crash took back.
	lost int

	mu    sync.Mutex
	steps []step
	// crash is the disk that the next broker finds, with what must be on it.
	crash                 *memfs.FS
	acknowledged, durable int
	sequences             map[*broker.Queue]int32
	producerIDs           map[int64]bool
	currentProducer       int64
}

// live recovers from the last crash, checks what survived, and works until the next.
func (s *simulation) live() {
	files, acknowledged, durable := s.files, s.acknowledged, s.durable
	if s.crash != nil {
		files = s.crash
	}
	s.crash = nil
	// Some crashes fall inside the recovery itself.
	if s.random.IntN(3) == 0 {
		files = s.crashDuringRecovery(files)
	}
	s.start(files)
	s.check(acknowledged, durable)

	powerLoss, survival := s.random.IntN(4) > 0, []float64{0, 0.5, 0.9, 0.99}[s.random.IntN(4)]
	crashRandom := rand.New(rand.NewPCG(s.random.Uint64(), 2))
	var remaining atomic.Int64
	remaining.Store(1 + s.random.Int64N(400))
	crash := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.crash == nil {
			s.takeCrash(powerLoss, func() *memfs.FS { return files.AfterPowerLoss(crashRandom, survival) })
		}
	}
	files.SetHook(func(memfs.Operation, string) error {
		if remaining.Add(-1) == 0 {
			crash()
		}
		return nil
	})
	for count := 50 + s.random.IntN(500); count > 0 && remaining.Load() > 0; count-- {
		s.work()
	}
	// If the crash has not come yet, it may fall inside the shutdown, or after it.
	s.stop()
	crash()
	files.SetHook(nil)
}

func (s *simulation) takeCrash(powerLoss bool, losePower func() *memfs.FS) {
	s.acknowledged, s.durable = 0, 0
	for index, step := range s.steps {
		if settled, err := step.gate.Result(); settled && err == nil {
			s.acknowledged = index + 1
			if step.creates || s.options.SyncFlush || !powerLoss {
				s.durable = index + 1
			}
		}
	}
	if s.crash = s.files.AfterKill(); powerLoss {
		s.crash = losePower()
	}
}

func (s *simulation) crashDuringRecovery(files *memfs.FS) *memfs.FS {
	after, remaining := files, s.random.IntN(8)
	var mu sync.Mutex
	files.SetHook(func(memfs.Operation, string) error {
		mu.Lock()
		defer mu.Unlock()
		if remaining--; remaining == -1 {
			after = files.AfterKill()
		}
		return nil
	})
	s.start(files)
	s.stop()
	files.SetHook(nil)
	return after
}

// record notes a step before it is taken, since the crash may catch it unacknowledged.
func (s *simulation) record(next step, take func() *promise.Promise) {
	s.mu.Lock()
	next.gate = new(promise.Promise)
	s.steps = append(s.steps, next)
	s.mu.Unlock()
	gate := take()
	s.mu.Lock()
	s.steps[len(s.steps)-1].gate = gate
	s.mu.Unlock()
	if s.random.IntN(3) == 0 {
		must(s.t, gate.Wait(s.t.Context()))
	}
}

func (s *simulation) work() {
	s.serial++
	topics, choice := s.Topics(), s.random.IntN(100)
	if len(topics) == 0 || choice == 0 && len(topics) < 4 {
		name, settings := "topic-"+strconv.Itoa(s.serial), map[string]string{"retention.ms": "-1"}
		// Beside topics that expire, one that does not goes to the archive.
		if s.expires && len(topics) != 1 {
			name, settings["retention.ms"] = "short-"+name, "6000"
		}
		s.record(step{topic: name, creates: true}, func() *promise.Promise {
			s.create(name, 1+s.random.IntN(3), settings)
			return nil
		})
		return
	}
	topic := topics[s.random.IntN(len(topics))]
	partition := s.random.IntN(len(topic.Queues))
	switch {
	case choice < 8:
		s.clock.Advance(time.Duration(s.random.IntN(3000)) * time.Millisecond)
		runtime.Gosched()
	case choice < 18:
		offset := broker.GroupOffset{Queue: topic.Queues[partition], Offset: int64(s.serial)}
		s.record(step{topic: topic.Name, partition: partition, offset: offset.Offset}, func() *promise.Promise {
			gate, err := s.CommitOffsets("group", []broker.GroupOffset{offset})
			must(s.t, err)
			return gate
		})
	default:
		s.storeValues(topic, partition, choice%2 == 0)
	}
}

func (s *simulation) storeValues(topic *broker.Topic, partition int, native bool) {
	next := step{topic: topic.Name, partition: partition}
	for _, earlier := range s.steps {
		if earlier.topic == next.topic && earlier.partition == partition {
			next.offset += int64(len(earlier.values))
		}
	}
	var messages []broker.Message
	for index := range 1 + s.random.IntN(3) {
		padding := []int{0, 10, 100, 1000, 1000, 20_000}[s.random.IntN(6)]
		value := fmt.Sprintf("%d.%d:%s", s.serial, index, strings.Repeat("x", padding))
		next.values, messages = append(next.values, value), append(messages, broker.Message{Body: []byte(value)})
	}
	owner := buffer.Get(0)
	defer owner.Release()
	if !native {
		queue := topic.Queues[partition]
		sender := kafka.Producer{ID: s.producerID(), Sequence: s.sequences[queue]}
		s.sequences[queue] += int32(len(next.values))
		next.idempotent = batchOf(sender, epoch.UnixMilli(), recordsOf(next.values...)...)
		owner.Append(next.idempotent)
	}
	s.record(next, func() *promise.Promise {
		var receipt broker.Receipt
		var err error
		if native {
			receipt, err = s.Send(topic, partition, messages)
		} else {
			receipt, err = s.Append(topic, partition, owner.Bytes, owner)
		}
		must(s.t, err)
		equal(s.t, "the acknowledged offset", receipt.Offset, next.offset)
		return receipt.Committed
	})
}

// producerID draws one id for each life, which no earlier life may have handed out before its crash.
func (s *simulation) producerID() int64 {
	if len(s.sequences) == 0 {
		id, err := s.NewProducerID(s.t.Context())
		must(s.t, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.producerIDs[id] {
			s.t.Fatalf("producer id %d was handed out twice", id)
		}
		s.producerIDs[id], s.currentProducer = s.crash == nil, id
	}
	return s.currentProducer
}

// check finds the steps that survived, which must be a prefix that covers all durable ones.
func (s *simulation) check(acknowledged, durable int) {
	t := s.t
	survivors := 0
	for index, step := range s.steps {
		if s.survived(step) {
			if index > survivors {
				t.Fatalf("step %d survived although step %d is lost: %+v", index, survivors, s.steps[survivors])
			}
			survivors++
		}
	}
	if survivors < durable {
		t.Fatalf("%d steps were durable and %d survived", durable, survivors)
	}
	s.lost += max(acknowledged-survivors, 0)
	s.steps, s.sequences = s.steps[:survivors], map[*broker.Queue]int32{}
	if s.producerIDs == nil {
		s.producerIDs = map[int64]bool{}
	}
	for _, topic := range s.Topics() {
		for partition := range topic.Queues {
			s.checkQueue(topic, partition)
		}
	}
}

func (s *simulation) survived(step step) bool {
	topic := s.Topic(step.topic)
	if topic == nil || step.creates {
		return topic != nil
	}
	queue := topic.Queues[step.partition]
	if step.values == nil {
		committed, found, err := s.Offset(s.t.Context(), "group", queue)
		must(s.t, err)
		return found && committed.Offset >= step.offset
	}
	_, end := queue.Bounds()
	return end > step.offset
}

func (s *simulation) checkQueue(topic *broker.Topic, partition int) {
	var want []string
	var repeat step
	for _, step := range s.steps {
		if step.topic == topic.Name && step.partition == partition {
			if want = append(want, step.values...); step.idempotent != nil {
				repeat = step
			}
		}
	}
	if repeat.idempotent != nil {
		offset, err := s.store(topic.Name, partition, repeat.idempotent)
		must(s.t, err)
		equal(s.t, "a repeated batch's offset", offset, repeat.offset)
	}
	start, end := topic.Queues[partition].Bounds()
	equal(s.t, "the queue's end", end, int64(len(want)))
	if !strings.HasPrefix(topic.Name, "short-") {
		equal(s.t, "the queue's start", start, 0)
	}
	records, err := s.fetch(topic.Name, partition, start)
	must(s.t, err)
	equal(s.t, "the number of records", len(records), len(want[start:]))
	for index, record := range records {
		equal(s.t, "a record's value", string(record.Value), want[int(start)+index])
	}
}

func TestAnyOneFailedFileOperationLosesAndRepeatsNothing(t *testing.T) {
	for _, syncFlush := range []bool{false, true} {
		for failing, reached := int64(1), true; reached; failing++ {
			n := newNode(t, broker.Options{SyncFlush: syncFlush})
			n.create("orders", 1, nil)
			var count atomic.Int64
			n.files.SetHook(func(memfs.Operation, string) error {
				if count.Add(1) == failing {
					return syscall.EIO
				}
				return nil
			})
			want := produceWithRetries(n)
			_ = n.Close() // the failure may fall here
			reached = count.Load() >= failing
			n.start(n.files.AfterKill())
			n.expectValues("orders", want)
			n.stop()
		}
	}
}

func produceWithRetries(n *node) (sent []string) {
	for sequence := range int32(12) {
		value := strconv.Itoa(int(sequence)) + strings.Repeat("x", 15_000)
		n.advanceUntil("the batch is stored", 100*time.Millisecond, func() bool {
			if n.Err() != nil {
				_ = n.Close()
				n.start(n.files.AfterKill())
			}
			offset, err := n.store("orders", 0, batchOf(kafka.Producer{ID: 7, Sequence: sequence}, epoch.UnixMilli(), recordsOf(value)...))
			if errors.Is(err, broker.ErrUnavailable) {
				return false
			}
			must(n.t, err)
			equal(n.t, "the offset", offset, int64(sequence))
			return true
		})
		sent = append(sent, value)
	}
	return sent
}
