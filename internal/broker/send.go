package broker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Message is one message as RocketMQ clients send and receive it.
type Message = mapping.Message

// BodyCodec says how a RocketMQ producer compressed a body.
type BodyCodec = mapping.BodyCodec

// The body codecs.
const (
	BodyPlain = mapping.BodyPlain
	BodyZlib  = mapping.BodyZlib
	BodyLZ4   = mapping.BodyLZ4
	BodyZstd  = mapping.BodyZstd
)

// PropertyRoom is what a message leaves free of its properties' limit when it is first sent.
const PropertyRoom = mapping.PropertyRoom

// Send stores RocketMQ messages in one queue, at consecutive offsets, all or none. A single message
// whose properties ask for it is deferred.
func (b *Broker) Send(topic *Topic, index int, messages []Message) (Receipt, error) {
	return b.send(topic, index, messages, kafka.NoProducer, true)
}

// TrySend is Send that, unless it may block, returns ErrWouldBlock for messages that must be forwarded.
// If their producer numbers them, a repeat stores nothing and gets the original's receipt.
func (b *Broker) TrySend(topic *Topic, index int, messages []Message, sequence rocketmq.SendSequence, mayBlock bool) (Receipt, error) {
	if sequence.ProducerID == 0 {
		return b.send(topic, index, messages, kafka.NoProducer, mayBlock)
	}
	receipt, err := b.send(topic, index, messages, kafka.Producer{ID: sequence.ProducerID, Epoch: sequence.Epoch, Sequence: sequence.Number}, mayBlock)
	// The original may have been deferred even if the repeat, whose time has passed, would not be.
	if offset, due, deferred := (state.Appended{Offset: receipt.Offset, AppendTime: receipt.AppendTime}).Deferral(); deferred {
		receipt.markDeferred(offset, due)
	}
	return receipt, err
}

func (r *Receipt) markDeferred(offset, due int64) {
	r.Offset, r.MessageID, r.Deferred, r.DueAt, r.AppendTime = offset, deferredID(offset), true, due, noTimestamp
}

func (b *Broker) send(topic *Topic, index int, messages []Message, sender kafka.Producer, mayBlock bool) (receipt Receipt, err error) {
	queue, err := topic.permitted(index, PermissionWrite)
	if err != nil {
		return Receipt{}, err
	}
	if index >= topic.WriteQueues {
		return Receipt{}, fmt.Errorf("%w: topic %s has %d queues to write to, and none is number %d",
			ErrUnknownQueue, ToRocketMQName(topic.Name), topic.WriteQueues, index)
	}
	if err := cmp.Or(checkMessages(topic, messages), checkForwardable(topic.Name, topic.Mirror, RocketMQ)); err != nil {
		return Receipt{}, err
	}
	encoder := mapping.GetEncoder()
	defer encoder.Release()
	batch, acts := encoder.Encode(messages, sender, topic.indexer())
	defer batch.Owner.Release()
	if b.tracer != nil {
		defer b.tracer.sent(b.options.Clock.Now(), RocketMQ, queue, batch.Records.Payload(), &receipt, &err)
	}
	if acts {
		for number := range messages {
			given, err := b.readProperties(topic, &messages[number])
			deferred := given.delay.set || given.halfGroup != ""
			if err == nil && deferred && len(messages) > 1 {
				err = errors.New("a batch cannot hold a delayed or half message")
			}
			if err != nil {
				return Receipt{}, fmt.Errorf("%w: %w", ErrInvalidRecord, err)
			}
			if deferred {
				message := held{batch: encoder.EncodeDeferred(messages, topic.indexer()), topicID: topic.ID, index: index, delay: given.delay}
				return b.sendDeferred(queue, batch.Records, &message, &given)
			}
		}
	}
	if topic.effective.logAppendTime {
		stampAppendTime(batch.Records, b.now())
	}
	return b.appendOrForward(queue, &batch, messages, Sent{}, mayBlock)
}

func (b *Broker) sendDeferred(queue *Queue, sent kafka.Batch, message *held, given *orders) (Receipt, error) {
	defer message.batch.Owner.Release()
	timers, halves := 1, 0
	if given.halfGroup != "" {
		timers, halves = 0, 1
	}
	var offset, due int64
	emitted := false
	receipt, err := b.sequence(queue, sent, Sent{}, func(d *sequencer.Decision, decided *state.Queue, _ writer) error {
		if err := errors.Join(b.admitDeferred(timers, halves), d.Reserve(message.batch.Size())); err != nil {
			return err
		}
		offset, due = b.emitHeld(d, decided, message, given, true)
		if sender := sent.Producer(); sender.ID >= 0 {
			state.SequenceDeferred(d, decided, sender, offset, due)
		}
		emitted = true
		return nil
	})
	if emitted {
		receipt.markDeferred(offset, due)
	}
	return receipt, err
}

func checkMessages(topic *Topic, messages []Message) error {
	if len(messages) == 0 {
		return fmt.Errorf("%w: the batch holds no message", ErrInvalidRecord)
	}
	// Whatever was accepted once must be accepted again as a retry, with what its consumer has added.
	_, _, isRetry := retryGroup(topic.Name)
	var bodies int64
	for index := range messages {
		properties, limit := messages[index].Properties, rocketmq.MaxPropertiesSize-PropertyRoom
		if topic.effective.compacts && !mapping.HasKeys(properties) {
			return fmt.Errorf("%w: topic %s is compacted, so each message needs KEYS", ErrInvalidRecord, ToRocketMQName(topic.Name))
		}
		if len(properties) > limit && isRetry && mapping.IsRetry(properties) {
			limit = rocketmq.MaxPropertiesSize - len(property.OriginID) - maxOriginIDSize - 3
		}
		if bodies += int64(len(messages[index].Body)); len(properties) > limit {
			return fmt.Errorf("%w: the properties have %d bytes, and may have %d", ErrTooLarge, len(properties), limit)
		}
	}
	if bodies > topic.effective.maxBodySize && !isRetry {
		return fmt.Errorf("%w: the body has %d bytes, and topic %s takes %d",
			ErrTooLarge, bodies, ToRocketMQName(topic.Name), topic.effective.maxBodySize)
	}
	return nil
}
