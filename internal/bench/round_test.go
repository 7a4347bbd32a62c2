package bench

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// faultyBroker is a workload with one partition in memory, which mistreats messages on request.
// Its tests run on synctest's clock, so that durations are exact and timeouts cost nothing.
type faultyBroker struct {
	// store and serve return what becomes of a payload when it is written and when it is read.
	store, serve func(index int, payload []byte) [][]byte
	// delay is how long an acknowledgement takes.
	delay       time.Duration
	removeError error

	mutex   sync.Mutex
	log     [][]byte
	removed bool
}

func faithfully(_ int, payload []byte) [][]byte { return [][]byte{payload} }

// only applies a fault to one message.
func only(victim int, fault func(payload []byte) [][]byte) func(int, []byte) [][]byte {
	return func(index int, payload []byte) [][]byte {
		if index == victim {
			return fault(payload)
		}
		return [][]byte{payload}
	}
}

func (*faultyBroker) name() string                                { return "faulty" }
func (*faultyBroker) validate(Options) error                      { return nil }
func (b *faultyBroker) openTopic(Options, string) (topic, error)  { return b, nil }
func (*faultyBroker) create(context.Context) error                { return nil }
func (b *faultyBroker) connect(context.Context) ([]sender, error) { return []sender{b}, nil }
func (*faultyBroker) close()                                      {}

func (b *faultyBroker) remove(ctx context.Context) error {
	b.removed = ctx.Err() == nil
	return b.removeError
}

func (b *faultyBroker) stored() [][]byte {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.log
}

func (b *faultyBroker) ends(context.Context) ([]int64, error) {
	return []int64{int64(len(b.stored()))}, nil
}

func (b *faultyBroker) send(ctx context.Context, r *round) error {
	for {
		index, sentAt, ok := r.claim(ctx)
		if !ok {
			return nil
		}
		payload := make([]byte, r.Size)
		r.payloads.fill(payload, r.number, index)
		if err := sleep(ctx, r.clock, b.delay); err != nil {
			return err
		}
		b.mutex.Lock()
		b.log = append(b.log, b.store(index, payload)...)
		b.mutex.Unlock()
		r.acknowledge(sentAt)
	}
}

func (b *faultyBroker) read(ctx context.Context, r *round, from []int64, started func()) error {
	started()
	for offset := int(from[0]); ; {
		for log := b.stored(); offset < len(log); offset++ {
			for _, payload := range b.serve(offset, log[offset]) {
				if err := r.deliver(payload); err != nil {
					return err
				}
			}
		}
		if err := sleep(ctx, r.clock, time.Millisecond); err != nil {
			return err
		}
	}
}

func faultyOptions(b *faultyBroker) Options {
	if b.store == nil {
		b.store = faithfully
	}
	if b.serve == nil {
		b.serve = faithfully
	}
	options := Defaults(b)
	options.Messages, options.Size, options.Senders, options.InFlight, options.Timeout = 100, 32, 1, 1, time.Second
	return options
}

func TestRunFailsUnlessEveryMessageArrivesOnce(t *testing.T) {
	lose := func([]byte) [][]byte { return nil }
	repeat := func(payload []byte) [][]byte { return [][]byte{payload, payload} }
	shorten := func(payload []byte) [][]byte { return [][]byte{payload[1:]} }
	flip := func(at int) func([]byte) [][]byte {
		return func(payload []byte) [][]byte {
			payload[at] ^= 1
			return [][]byte{payload}
		}
	}
	for _, test := range []struct {
		name         string
		store, serve func(int, []byte) [][]byte
		consume      bool
		want         string
	}{
		{name: "not stored", store: only(7, lose), want: "acknowledged 100 messages but stored 99"},
		{name: "last stored twice", store: only(99, repeat), want: "acknowledged 100 messages but stored 101"},
		{name: "not served", serve: only(70, lose), want: "1 of 100 acknowledged messages did not arrive; the first is message 70"},
		{name: "not served live", serve: only(99, lose), consume: true, want: "the first is message 99"},
		{name: "served twice", serve: only(7, repeat), want: "message 7 arrived twice"},
		{name: "served twice live", serve: only(7, repeat), consume: true, want: "message 7 arrived twice"},
		{name: "altered", serve: only(7, flip(31)), want: "message 7 arrived with altered bytes"},
		{name: "other round", serve: only(7, flip(3)), want: "not of this round"},
		{name: "cut", serve: only(7, shorten), want: "31 bytes instead of 32"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := &faultyBroker{store: test.store, serve: test.serve, delay: time.Millisecond}
				options := faultyOptions(b)
				options.Consume = test.consume
				report, err := Run(t.Context(), options)
				if report != nil || err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, %v; want an error with %q", report, err, test.want)
				}
				if !b.removed {
					t.Error("the topic was not removed")
				}
			})
		})
	}
}

func TestRoundsEndByCountOrTime(t *testing.T) {
	for _, test := range []struct {
		name            string
		rate, messages  int
		delay, duration time.Duration
		seconds         float64
	}{
		{name: "count", delay: 10 * time.Millisecond, duration: time.Minute, messages: 100, seconds: 1},
		{name: "time", delay: 10 * time.Millisecond, duration: 495 * time.Millisecond, messages: 50, seconds: 0.5},
		{name: "rate", rate: 10, delay: 10 * time.Millisecond, duration: time.Minute, messages: 100, seconds: 9.91},
		{name: "rate and time", rate: 10, delay: 10 * time.Millisecond, duration: 2 * time.Second, messages: 20, seconds: 1.91},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				options := faultyOptions(&faultyBroker{delay: test.delay})
				options.Rate, options.Duration, options.Rounds = test.rate, test.duration, 2
				report, err := Run(t.Context(), options)
				if err != nil {
					t.Fatal(err)
				}
				for _, round := range report.Rounds {
					if off := round.Send.Seconds - test.seconds; round.Messages != test.messages || off*off > 1e-12 {
						t.Errorf("sent %d in %v s, want %d in %v s", round.Messages, round.Send.Seconds, test.messages, test.seconds)
					}
					// Waiting for the rate is no part of the latency.
					if latency := round.Acknowledgement; latency.P50 < 10 || latency.Max > 10.1 {
						t.Errorf("acknowledgements took %+v, want 10 ms", latency)
					}
				}
			})
		})
	}
}

func TestSilentBrokerAndInterruptEndTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &faultyBroker{delay: time.Hour}
		_, err := Run(t.Context(), faultyOptions(b))
		if err == nil || !strings.Contains(err.Error(), "after 0 acknowledgements: gave up after 1m1s") {
			t.Errorf("a silent broker gave %v", err)
		}

		b.removed = false
		ctx, interrupt := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, interrupt)
		if _, err := Run(ctx, faultyOptions(b)); !errors.Is(err, context.Canceled) || !b.removed {
			t.Errorf("an interrupt gave %v; topic removed: %v", err, b.removed)
		}
	})
}

func TestTopicLeftBehindKeepsTheReport(t *testing.T) {
	report, err := Run(t.Context(), faultyOptions(&faultyBroker{removeError: errors.New("deletion is off")}))
	if report == nil || err == nil || !strings.Contains(err.Error(), report.Topic+" is left behind: deletion is off") {
		t.Errorf("got %v, %v", report, err)
	}
}
