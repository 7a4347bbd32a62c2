package broker

import (
	"fmt"

	"github.com/twinmq/twinmq/internal/broker/mapping"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/store"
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

// PropertyRoom is what every message leaves free of its properties' limit, for the broker to add to.
const PropertyRoom = mapping.PropertyRoom

// Send stores RocketMQ messages in one queue, at consecutive offsets, all or none.
func (b *Broker) Send(topic *Topic, index int, messages []Message) (Receipt, error) {
	queue, err := topic.permitted(index, PermissionWrite)
	if err != nil {
		return Receipt{}, err
	}
	if index >= topic.WriteQueues {
		return Receipt{}, fmt.Errorf("%w: topic %s has %d queues to write to, and none is number %d",
			ErrUnknownQueue, ToRocketMQName(topic.Name), topic.WriteQueues, index)
	}
	if err := checkMessages(topic, messages); err != nil {
		return Receipt{}, err
	}
	encoder := mapping.GetEncoder()
	defer encoder.Release()
	encoded := encoder.Encode(messages)
	defer encoded.Owner.Release()
	if encoded.Deferral != "" {
		return Receipt{}, fmt.Errorf("%w: delayed and half messages (the property %s)", ErrUnsupported, encoded.Deferral)
	}
	if topic.effective.logAppendTime {
		stampAppendTime(encoded.Records, b.now())
	}
	return b.sequence(queue, &store.Batch{Records: encoded.Records, Envelope: encoded.Envelope, TagMask: encoded.TagMask, Owner: encoded.Owner})
}

func checkMessages(topic *Topic, messages []Message) error {
	if len(messages) == 0 {
		return fmt.Errorf("%w: the batch holds no message", ErrInvalidRecord)
	}
	const maxProperties = rocketmq.MaxPropertiesSize - PropertyRoom
	var bodies int64
	for index := range messages {
		bodies += int64(len(messages[index].Body))
		if size := len(messages[index].Properties); size > maxProperties {
			return fmt.Errorf("%w: the properties have %d bytes, and may have %d", ErrTooLarge, size, maxProperties)
		}
	}
	if bodies > topic.effective.maxBodySize {
		return fmt.Errorf("%w: the body has %d bytes, and topic %s takes %d",
			ErrTooLarge, bodies, ToRocketMQName(topic.Name), topic.effective.maxBodySize)
	}
	return nil
}
