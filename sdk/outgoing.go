package sdk

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	// maxPropertiesSize leaves room for what brokers add.
	maxPropertiesSize = 32_000
	// maxBodySize leaves room in a frame for the header. Brokers have their own, lower limit.
	maxBodySize = rocketmq.MaxFrameSize - 64<<10
)

// outgoing is a checked and encoded message.
type outgoing struct {
	id         string
	body       []byte
	properties *buffer.Buffer
	compressed *buffer.Buffer // holds body, if it is compressed
	sysFlag    int32
	// alone is set if the protocol keeps the message out of batches.
	alone bool
	// deferred is set for a delayed or half message, which has no place in its queue's order yet.
	deferred bool
	// group is that of a half message.
	group string
}

// encode checks a message, and gives it the trace of ctx. The caller releases the result.
func (p *producer) encode(ctx context.Context, message *Message) (outgoing, error) {
	if err := message.check(); err != nil {
		return outgoing{}, fmt.Errorf("%w: %w", ErrInvalidMessage, err)
	}
	out := outgoing{id: message.ID, body: message.Body, properties: buffer.Get(0), alone: strings.HasPrefix(message.Topic, retryTopicPrefix)}
	if out.id == "" {
		out.id = p.ids.next()
	}
	out.add(property.ID, out.id)
	out.add(property.Keys, message.Key)
	out.add(property.Tag, message.Tag)
	for name, value := range message.Properties {
		out.add(name, value)
	}
	// Times are rounded up, so that nothing is early.
	switch {
	case message.DelayLevel > 0:
		out.deferBy(property.DelayLevel, strconv.Itoa(message.DelayLevel))
	case message.Delay > 0:
		out.deferBy(property.DelayMillis, strconv.FormatInt((message.Delay-1).Milliseconds()+1, 10))
	case !message.DeliverAt.IsZero():
		out.deferBy(property.DeliverAt, strconv.FormatInt(message.DeliverAt.Add(time.Millisecond-1).UnixMilli(), 10))
	}
	if size := len(out.properties.Bytes); size > maxPropertiesSize {
		out.release()
		return outgoing{}, fmt.Errorf("%w: its key, tag, id and properties have %d bytes, and may have %d", ErrInvalidMessage, size, maxPropertiesSize)
	}
	p.propagator.send(ctx, message, &out)
	return out, nil
}

func (m *Message) check() error {
	if err := checkName("topic", m.Topic); err != nil {
		return err
	}
	switch {
	case len(m.Body) == 0:
		return errors.New("the body is empty")
	case len(m.Body) > maxBodySize:
		return fmt.Errorf("the body has %d bytes, and no broker takes more than %d", len(m.Body), maxBodySize)
	case m.Delay < 0 || m.DelayLevel < 0:
		return errors.New("the delay is negative")
	case m.Delay > 0 && m.DelayLevel > 0, !m.DeliverAt.IsZero() && (m.Delay > 0 || m.DelayLevel > 0):
		return errors.New("more than one of Delay, DeliverAt and DelayLevel is set")
	}
	for _, field := range [...]struct{ name, text string }{{"key", m.Key}, {"tag", m.Tag}, {"id", m.ID}} {
		if err := checkText(field.text); err != nil {
			return fmt.Errorf("the %s %.80q %w", field.name, field.text, err)
		}
	}
	for name, value := range m.Properties {
		if name == "" || value == "" {
			return fmt.Errorf("the property %.80q has an empty name or value, which RocketMQ drops", name)
		}
		if rocketmq.IsSystemProperty(name) {
			return fmt.Errorf("the property %s is one of RocketMQ's own", name)
		}
		for _, text := range [...]string{name, value} {
			if err := checkText(text); err != nil {
				return fmt.Errorf("the property %.80q %w", name, err)
			}
		}
	}
	return nil
}

func (o *outgoing) add(name, value string) {
	if value != "" {
		o.properties.Bytes = rocketmq.AppendProperty(o.properties.Bytes, name, value)
	}
}

func (o *outgoing) deferBy(name, value string) {
	o.add(name, value)
	o.alone, o.deferred = true, true
}

func (o *outgoing) size() int { return len(o.body) + len(o.properties.Bytes) }

func (o *outgoing) release() {
	o.properties.Release()
	if o.compressed != nil {
		o.compressed.Release()
	}
}

// idSource makes ids that look like those of RocketMQ's clients: 32 hexadecimal digits, of which the
// first half is random and the second counts from a random start.
type idSource struct {
	prefix uint64
	count  atomic.Uint64
}

func (s *idSource) seed() {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	s.prefix = binary.BigEndian.Uint64(random[:])
	s.count.Store(binary.BigEndian.Uint64(random[8:]))
}

func (s *idSource) next() string {
	const digits = "0123456789ABCDEF"
	var id [32]byte
	prefix, count := s.prefix, s.count.Add(1)
	for index := 15; index >= 0; index-- {
		id[index], id[16+index] = digits[prefix&15], digits[count&15]
		prefix, count = prefix>>4, count>>4
	}
	return string(id[:])
}
