package sdk

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Verdict is the outcome of a transaction's local work.
type Verdict int

const (
	// Unknown leaves the half message hidden, and has the broker check back later.
	Unknown Verdict = iota
	// Commit has the message delivered.
	Commit
	// Rollback has the message dropped.
	Rollback
)

// String returns "commit", "rollback" or "unknown".
func (v Verdict) String() string {
	switch v {
	case Commit:
		return "commit"
	case Rollback:
		return "rollback"
	}
	return "unknown"
}

const (
	concurrentChecks = 16
	// maxWaitingChecks bounds the memory that a burst of checks takes. The broker repeats the others.
	maxWaitingChecks = 4096
)

// Transactor sends messages that are delivered if and only if some local work commits. It is safe for
// concurrent use, and lasts as long as its client.
type Transactor struct {
	client *Client
	group  string
	slots  chan struct{} // holds a token for each running check

	mu    sync.Mutex
	check func(context.Context, Message) (Verdict, error)
	// busy counts, by message id, the local work and checks that are in progress.
	busy   map[string]int
	checks int
}

// Transactor joins a producer group. From then on, brokers may call check for any half message of the
// group that has no verdict, also for those of other and earlier processes. check looks up what became
// of the local work; an error or panic means [Unknown]. It is called concurrently, and never for a
// message whose local work is running in this client.
//
// Asking for the same group again returns the same Transactor, with the new check.
func (c *Client) Transactor(group string, check func(ctx context.Context, m Message) (Verdict, error)) *Transactor {
	t := &Transactor{client: c, group: group, check: check, slots: make(chan struct{}, concurrentChecks), busy: map[string]int{}}
	if err := t.usable(); err != nil {
		c.logger.Error("a transactor cannot work", "error", err)
		return t
	}
	if earlier, found := c.transactors.LoadOrStore(group, t); found {
		t = earlier.(*Transactor)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.check = check
		return t
	}
	c.cluster.Join(&remote.Member{ProducerGroup: group, OnRequest: t.receiveCheck})
	c.cluster.RefreshSoon()
	return t
}

func (t *Transactor) usable() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.check == nil {
		return fmt.Errorf("the producer group %q has no check-back", t.group)
	}
	return checkName("producer group", t.group)
}

// Send stores the message as a hidden half message, runs work, and tells the broker its verdict.
//
// A nil error means that work returned [Commit]. The message will then be delivered, through the
// check-back if the verdict did not reach the broker. The first verdict wins, and a broker does not say
// which that was: a check in another process must not return [Rollback] while work can still commit.
//
// If work does not commit, the error is [ErrRolledBack], or [ErrVerdictUnknown] together with that of
// work; both come with the receipt. With any other error work has not run, and check must roll back a
// half message that was stored all the same.
//
// A delay starts at the commit. Apache RocketMQ cannot delay a half message, so there the error is
// [ErrInvalidMessage].
func (t *Transactor) Send(ctx context.Context, message Message, work func(ctx context.Context) (Verdict, error)) (Receipt, error) {
	if err := t.usable(); err != nil {
		return Receipt{}, err
	}
	if work == nil {
		return Receipt{}, errors.New("the transaction has no local work")
	}
	out, err := t.client.producer.encode(ctx, &message)
	if err != nil {
		return Receipt{}, err
	}
	delayed := out.deferred
	out.deferBy(property.Half, "true")
	out.add(property.ProducerGroup, t.group)
	out.sysFlag, out.group = rocketmq.SysFlagPrepared, t.group
	t.markBusy(out.id, 1)
	defer t.markBusy(out.id, -1)
	receipt, position, err := t.client.producer.send(ctx, &message, &out)
	if err != nil {
		return Receipt{}, err
	}
	if broker := receipt.Queue.BrokerName; delayed && t.client.producer.health(broker).stock.Load() {
		// It acknowledges both the message and the commit, and delivers nothing.
		return Receipt{}, fmt.Errorf("%w: the broker %s is not TwinMQ, and cannot delay a half message", ErrInvalidMessage, broker)
	}
	_, physicalOffset, err := rocketmq.ParseOffsetID(receipt.OffsetID)
	if err != nil {
		return Receipt{}, err
	}
	verdict, err := decide(func() (Verdict, error) { return work(ctx) })
	switch {
	case err != nil:
		return receipt, fmt.Errorf("%w: %w", ErrVerdictUnknown, err)
	case verdict == Unknown:
		return receipt, ErrVerdictUnknown
	}
	half := halfMessage{
		address: t.client.cluster.Address(receipt.Queue.BrokerName, rocketmq.MasterID),
		topic:   message.Topic, id: receipt.ID, physicalOffset: physicalOffset, position: position,
	}
	// The work is done, so its verdict goes out even if the caller has lost interest.
	t.end(context.WithoutCancel(ctx), half, verdict)
	if verdict == Rollback {
		return receipt, ErrRolledBack
	}
	return receipt, nil
}

func decide(call func() (Verdict, error)) (verdict Verdict, err error) {
	err = guarded(func() (err error) {
		if verdict, err = call(); err == nil && (verdict < Unknown || verdict > Rollback) {
			err = fmt.Errorf("%d is not a verdict", int(verdict))
		}
		return err
	})
	return verdict, err
}

func (t *Transactor) markBusy(id string, change int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy[id] += change; t.busy[id] == 0 {
		delete(t.busy, id)
	}
}

// halfMessage is how a verdict names its message.
type halfMessage struct {
	address, topic, id       string
	physicalOffset, position int64
	checked                  bool
}

// end sends a verdict once: Apache RocketMQ would deliver a message again for a repeated commit, and a
// lost verdict is asked for.
func (t *Transactor) end(ctx context.Context, half halfMessage, verdict Verdict) {
	flag := rocketmq.SysFlagCommitted
	if verdict == Rollback {
		flag |= rocketmq.SysFlagPrepared
	}
	request := rocketmq.NewRequest(rocketmq.RequestEndTransaction).Add("producerGroup", t.group).Add("topic", half.topic).
		AddInt("commitLogOffset", half.physicalOffset).AddInt("tranStateTableOffset", half.position).AddInt("commitOrRollback", int64(flag)).
		Add("fromTransactionCheck", strconv.FormatBool(half.checked)).Add("msgId", half.id).Add("transactionId", half.id)
	reply, err := t.client.cluster.Call(ctx, half.address, request)
	if err == nil {
		err = remote.Refused(reply)
	}
	if err != nil {
		t.client.logger.Warn("a verdict did not reach its broker, which will check back", "group", t.group, "id", half.id, "verdict", verdict, "error", err)
	}
}

// receiveCheck serves a broker's check-back, if it is for this group.
func (t *Transactor) receiveCheck(address string, request *rocketmq.Command) *rocketmq.Command {
	if request.Code != rocketmq.RequestCheckTransaction {
		return nil
	}
	var stored rocketmq.Message
	if _, err := stored.Decode(request.Body); err != nil {
		t.client.logger.Warn("dropped an unreadable check-back", "broker", address, "error", err)
		return nil
	}
	if group, _ := stored.Properties.Get(property.ProducerGroup); string(group) != t.group {
		return nil
	}
	fields := request.Read()
	id, _ := stored.Properties.Get(property.ID)
	half := halfMessage{
		address: address, topic: stored.Topic, id: string(id), checked: true,
		physicalOffset: fields.Int64Or("commitLogOffset", stored.PhysicalOffset), position: fields.Int64Or("tranStateTableOffset", stored.QueueOffset),
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// While the local work runs, a check would find no trace of it and roll back what is about to commit.
	if t.busy[half.id] > 0 || t.checks == maxWaitingChecks {
		return new(rocketmq.Command)
	}
	if ctx, leave, err := t.client.enter(context.Background()); err == nil {
		t.busy[half.id], t.checks = 1, t.checks+1
		check := t.check
		go func() {
			defer leave()
			defer func() { // also if check ends the goroutine
				t.markBusy(half.id, -1)
				t.mu.Lock()
				defer t.mu.Unlock()
				t.checks--
			}()
			t.answerCheck(ctx, half, &stored, check)
		}()
	}
	return new(rocketmq.Command)
}

func (t *Transactor) answerCheck(ctx context.Context, half halfMessage, stored *rocketmq.Message, check func(context.Context, Message) (Verdict, error)) {
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return
	}
	ctx, cancel := context.WithTimeout(ctx, t.client.producer.timeout)
	defer cancel()
	verdict, err := decide(func() (Verdict, error) {
		message, err := messageOf(stored)
		if err != nil {
			return Unknown, err
		}
		return check(t.client.producer.propagator.receive(ctx, &message), message)
	})
	if err != nil {
		logFailure(t.client.logger, err, "a check-back failed", "group", t.group, "id", half.id)
	} else if verdict != Unknown {
		t.end(context.WithoutCancel(ctx), half, verdict)
	}
}
