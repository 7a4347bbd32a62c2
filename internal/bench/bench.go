// Package bench puts a bounded load on any Kafka or RocketMQ broker and measures what it costs.
//
// A run creates a topic of its own and sends numbered messages to it in rounds. Its invariants:
//   - Every broker gets the same payloads, and ready-made requests leave in one write each, so the
//     load does not adapt to how a broker groups its replies.
//   - A round counts only if each acknowledged message was read back once, byte for byte.
//   - Every step has a deadline, and a run touches no topic that it did not create.
package bench

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/twinmq/twinmq/internal/clock"
)

// clientName is the client id on the Kafka wire and the producer group on RocketMQ's.
const clientName = "twinmq-bench"

// topic is the run's topic on one wire.
type topic interface {
	// create returns once the broker has made the topic, which may be before it serves it.
	create(ctx context.Context) error
	// ends returns each partition's next offset.
	ends(ctx context.Context) ([]int64, error)
	// connect opens the connections that carry the load.
	connect(ctx context.Context) ([]sender, error)
	// read delivers the messages from the offsets on to the round, until ctx ends or something fails.
	// It calls started, at least once, when its first requests are on their way.
	read(ctx context.Context, r *round, from []int64, started func()) error
	remove(ctx context.Context) error
	close()
}

// sender is one connection or client.
type sender interface {
	// send claims messages from the round until none is left, and waits for their acknowledgements.
	send(ctx context.Context, r *round) error
	close()
}

// run is what the rounds share.
type run struct {
	Options
	clock    clock.Clock
	payloads *payloads
	meter    meter
	topic    topic
	senders  []sender
}

// Run sends the load and reports on it. It fails if a message was refused, lost, repeated or altered.
// If all that failed was deleting the topic, the error comes with the report.
func Run(ctx context.Context, options Options) (report *Report, err error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	r := &run{Options: options, clock: clock.System, payloads: newPayloads(options.Payload, options.Size)}
	if r.meter, err = newMeter(options.BrokerPID); err != nil {
		return nil, err
	}
	name := newTopicName()
	if r.topic, err = options.Workload.openTopic(options, name); err != nil {
		return nil, err
	}
	defer r.topic.close()

	if err := within(ctx, r.Timeout, r.topic.create); err != nil {
		return nil, fmt.Errorf("create topic %s at %s: %w", name, options.Address, err)
	}
	if !options.KeepTopic {
		// An interrupted run cleans up too.
		defer func() {
			failure := within(context.WithoutCancel(ctx), r.Timeout, r.topic.remove)
			if failure != nil && err != nil {
				err = fmt.Errorf("%w; topic %s is left behind", err, name)
			} else if failure != nil {
				err = fmt.Errorf("topic %s is left behind: %w", name, failure)
			}
		}()
	}
	report = r.newReport(name)
	if report.Rounds, err = r.measure(ctx); err != nil {
		return nil, err
	}
	return report, nil
}

func (r *run) measure(ctx context.Context) ([]Round, error) {
	var ends []int64
	err := within(ctx, r.Timeout, func(ctx context.Context) error {
		err := retry(ctx, func() (err error) {
			ends, err = r.topic.ends(ctx)
			return err
		})
		if err == nil {
			r.senders, err = r.topic.connect(ctx)
		}
		return err
	})
	defer func() {
		for _, s := range r.senders {
			s.close()
		}
	}()
	if err != nil {
		return nil, fmt.Errorf("connect to the new topic: %w", err)
	}

	results := make([]Round, r.Rounds)
	for i := range results {
		if results[i], ends, err = newRound(r, i+1).play(ctx, ends); err != nil {
			return nil, fmt.Errorf("round %d: %w", i+1, err)
		}
	}
	return results, nil
}

// newTopicName returns a name that is legal on both wires and that no one else uses.
func newTopicName() string {
	var suffix [8]byte
	_, _ = rand.Read(suffix[:]) // never fails
	return clientName + "-" + hex.EncodeToString(suffix[:])
}

// within runs a step under a deadline, and names the deadline if the step fails by it.
func within(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := step(limited)
	switch {
	case err == nil || limited.Err() == nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("gave up after %s (see --timeout): %w", limit, err)
	}
}

// retry repeats an attempt until it succeeds or ctx ends, and then returns the last failure that
// the end of ctx did not cause.
func retry(ctx context.Context, attempt func() error) error {
	var last error
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if sleep(ctx, clock.System, 20*time.Millisecond) != nil {
			return last
		}
	}
}

func sleep(ctx context.Context, c clock.Clock, delay time.Duration) error {
	due := make(chan struct{})
	defer c.AfterFunc(delay, func() { close(due) }).Stop()
	select {
	case <-due:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
