package mapping

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/twinmq/twinmq/internal/broker/codec"
	"github.com/twinmq/twinmq/internal/filter"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/store"
)

// Parcel is one message taken out of its batch, to be deferred or copied. It stays in the form that
// its own wire gave it, so no copy loses what the other wire cannot hold. It owns its bytes.
type Parcel struct {
	record kafka.Record
	// timestamp is what Kafka consumers saw. The item's BornTime is a native producer's.
	timestamp int64
	item      Message
	hidden    rocketmq.Properties
	native    bool
}

// Unpack copies a record of a batch without the headers that act. If the batch has an envelope it
// takes the record's item.
func Unpack(batch kafka.Batch, record *kafka.Record, items *codec.Decoder) *Parcel {
	p := &Parcel{record: kafka.Record{Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)}, timestamp: batch.Timestamp(record)}
	var orders Orders
	for name, value := range record.Headers.All() {
		if orders.field(name) == nil {
			p.record.Headers.Add(name, value)
		}
	}
	if len(items.Rest) > 0 {
		p.hidden, p.native = ReadItem(items, &p.item)
		p.hidden = slices.Clone(p.hidden)
	}
	if p.item.BornTime = p.timestamp; p.native {
		p.item.BornTime = batch.Header().BaseTimestamp + record.TimestampDelta
	}
	return p
}

// UnpackOnly is Unpack for an uncompressed batch of one record.
func UnpackOnly(batch kafka.Batch, envelope []byte) (*Parcel, error) {
	var record kafka.Record
	if _, err := record.Cut(batch.Payload()); err != nil {
		return nil, err
	}
	items := Items(envelope)
	return Unpack(batch, &record, &items), nil
}

// Native reports whether a RocketMQ client sent the message.
func (p *Parcel) Native() bool { return p.native }

// ReconsumeTimes is how often the message has been retried.
func (p *Parcel) ReconsumeTimes() int { return int(p.item.ReconsumeTimes) }

// Marks returns the message's tag, keys and id.
func (p *Parcel) Marks() (marks Marks) {
	_ = marks.Read(p.record.Headers) // they were checked when the record was stored
	if p.native {
		marks.Keys = p.record.Key
	}
	return marks
}

// Has reports whether the message has a key, or a unique id.
func (p *Parcel) Has(text []byte, unique bool) bool {
	marks := p.Marks()
	if unique {
		return bytes.Equal(marks.ID, text)
	}
	return bytes.Equal(p.record.Key, text) ||
		slices.ContainsFunc(bytes.Split(marks.Keys, []byte{' '}), func(key []byte) bool { return bytes.Equal(key, text) })
}

// setHeader puts a header of the broker's in the place of any of that name.
func (p *Parcel) setHeader(header, value string) {
	var headers kafka.Headers
	for name, other := range p.record.Headers.All() {
		if !isNamed(name, header) {
			headers.Add(name, other)
		}
	}
	headers.Add([]byte(header), []byte(value))
	p.record.Headers = headers
}

// hide adds a system property, unless the message has it. It returns the value that stands.
func (p *Parcel) hide(name, value string) string {
	if present, found := p.hidden.Get(name); found {
		return string(present)
	}
	if value != "" {
		p.hidden = rocketmq.AppendProperty(p.hidden, name, value)
	}
	return value
}

// MarkDeferred keeps the timestamp, which the release replaces.
func (p *Parcel) MarkDeferred() { p.setHeader(kafka.HeaderBornAt, strconv.FormatInt(p.timestamp, 10)) }

// MarkRetry makes the message a retry or a dead letter. A copy of a copy keeps its first origin.
func (p *Parcel) MarkRetry(topic, originID string) {
	p.item.ReconsumeTimes++
	origin := p.hide(property.OriginTopic, ToRocketMQName(topic))
	p.hide(property.OriginID, originID)
	p.setHeader(kafka.HeaderOriginTopic, FromRocketMQName(origin))
	p.setHeader(kafka.HeaderReconsumeTimes, strconv.Itoa(int(p.item.ReconsumeTimes)))
	for name := range p.record.Headers.All() {
		if isNamed(name, kafka.HeaderBornAt) {
			return
		}
	}
	p.MarkDeferred()
}

// MarkHalf makes the message a check, or the parked copy of a half message.
func (p *Parcel) MarkHalf(topic, group string) {
	p.hide(property.Half, "true")
	p.hide(property.ProducerGroup, ToRocketMQName(group))
	p.setHeader(kafka.HeaderOriginTopic, topic)
}

// Pack returns the message as a batch for a topic.
func (p *Parcel) Pack(indexer Indexer) store.Batch {
	marks := p.Marks()
	batch := store.Batch{TagMask: filter.TagMask(marks.Tag), Keys: indexer.Add(nil, 0, &marks, p.record.Key)}
	batch.Records = p.record.AppendTo(make([]byte, kafka.BatchHeaderSize, kafka.BatchHeaderSize+p.record.Size()))
	batch.Records.Seal(kafka.BatchHeader{
		Span: 1, RecordCount: 1, Producer: kafka.NoProducer, BaseTimestamp: p.item.BornTime, MaxTimestamp: p.item.BornTime,
	})
	if p.native || len(p.hidden) > 0 {
		batch.Envelope = appendItem([]byte{allPlain}, &p.item, p.hidden, p.native)
		if p.item.Codec != BodyPlain {
			batch.Envelope[0] = someCompressed
		}
	}
	return batch
}

// Release gives a packed batch the time of its delivery. A native message keeps its born time for
// RocketMQ consumers, so there, as in a topic that stamps all, it is marked as the append time.
func Release(batch *store.Batch, now int64, logAppendTime bool) {
	header, items := batch.Records.Header(), Items(batch.Envelope)
	if _, native := ReadItem(&items, &Message{}); native || logAppendTime {
		header.Attributes |= kafka.LogAppendTime
	} else {
		header.BaseTimestamp = now
	}
	header.MaxTimestamp = now
	batch.Records.Seal(header)
}

// Message returns the message as RocketMQ clients see it, in memory of its own.
func (p *Parcel) Message() Message {
	decoder := Decoder{message: p.item}
	decoder.fill(&p.record, p.hidden, p.native)
	return decoder.message
}
