package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twinmq/twinmq/internal/clock"
)

// Session is a run whose caller starts each round, so that it can alternate between brokers.
// It ignores Options.Rounds. After a failure it can only be closed.
type Session struct {
	Topic string
	// CreationTime runs from asking for the topic until every partition has answered with its end.
	CreationTime time.Duration

	run *run
	// latest is the last round played; its messages lie between starts and ends.
	latest       *round
	starts, ends []int64
}

// Open creates a topic and connects the senders.
func Open(ctx context.Context, options Options) (*Session, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	r := &run{Options: options, clock: clock.System, payloads: newPayloads(options.Payload, options.Size)}
	s := &Session{Topic: newTopicName(), run: r}
	var err error
	if r.meter, err = newMeter(options.BrokerPID); err != nil {
		return nil, err
	}
	r.meter.replicas = options.ReplicaPIDs
	if r.topic, err = options.Workload.openTopic(options, s.Topic); err != nil {
		return nil, err
	}
	began := r.clock.Now()
	if err := within(ctx, r.Timeout, r.topic.create); err != nil {
		r.topic.close()
		return nil, fmt.Errorf("create topic %s at %s: %w", s.Topic, options.Address, err)
	}
	err = within(ctx, r.Timeout, func(ctx context.Context) (err error) {
		if s.ends, err = s.awaitEnds(ctx); err == nil {
			s.CreationTime = r.clock.Now().Sub(began)
			r.senders, err = r.topic.connect(ctx)
		}
		return err
	})
	if err != nil {
		return nil, s.abandon(ctx, fmt.Errorf("connect to the new topic: %w", err))
	}
	return s, nil
}

func (s *Session) awaitEnds(ctx context.Context) (ends []int64, err error) {
	err = retry(ctx, func() (err error) {
		ends, err = s.run.topic.ends(ctx)
		return err
	})
	return ends, err
}

// Round plays the next round.
func (s *Session) Round(ctx context.Context) (Round, error) {
	number := 1
	if s.latest != nil {
		number += s.latest.number
	}
	s.latest, s.starts = newRound(s.run, number), s.ends
	result, ends, err := s.latest.play(ctx, s.starts)
	if err != nil {
		return result, fmt.Errorf("round %d: %w", number, err)
	}
	s.ends = ends
	return result, nil
}

// Reread reads and checks the latest round's messages, as often as it is called.
func (s *Session) Reread(ctx context.Context) (Phase, error) {
	if s.latest == nil {
		return Phase{}, errors.New("no round has been played")
	}
	again := newRound(s.run, s.latest.number)
	again.claimed.Store(int64(s.latest.sent()))
	again.ledger.expect(again.sent())
	defer again.watch()()
	phase, err := again.readBack(ctx, s.starts)
	if err != nil {
		return phase, fmt.Errorf("read round %d: %w", again.number, err)
	}
	return phase, nil
}

// AwaitRecovery returns once a restarted broker serves every partition, and fails unless each
// ends where it did before.
func (s *Session) AwaitRecovery(ctx context.Context) error {
	return within(ctx, s.run.Timeout, func(ctx context.Context) error {
		return retry(ctx, func() error {
			ends, err := s.run.topic.ends(ctx)
			if err == nil && !slices.Equal(ends, s.ends) {
				return errors.New("the partitions do not end where they did before the restart")
			}
			return err
		})
	})
}

// Close disconnects and, without Options.KeepTopic, deletes the topic, also if ctx has ended.
func (s *Session) Close(ctx context.Context) error {
	defer s.run.topic.close()
	for _, sender := range s.run.senders {
		sender.close()
	}
	if s.run.KeepTopic {
		return nil
	}
	if err := within(context.WithoutCancel(ctx), s.run.Timeout, s.run.topic.remove); err != nil {
		return fmt.Errorf("topic %s is left behind: %w", s.Topic, err)
	}
	return nil
}

// abandon closes the session after a failure, which stays the cause.
func (s *Session) abandon(ctx context.Context, cause error) error {
	if s.Close(ctx) != nil {
		return fmt.Errorf("%w; topic %s is left behind", cause, s.Topic)
	}
	return cause
}
