package mapping

import (
	"math"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/filter"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/store"
)

// Encoder is scratch space for Encode.
type Encoder struct {
	headers        kafka.Headers
	envelope, name []byte
	hidden         rocketmq.Properties
	keys           store.Keys
}

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// GetEncoder returns an encoder, which the caller releases.
func GetEncoder() *Encoder {
	encoder, _ := encoders.Get().(*Encoder)
	return encoder
}

// Release gives the encoder back.
func (e *Encoder) Release() { encoders.Put(e) }

// Encode turns one or more messages into a batch, which is valid until the encoder is released, and
// whose owner the caller releases. It reports whether any has a property that may defer it.
func (e *Encoder) Encode(messages []Message, sender kafka.Producer, indexer Indexer) (out store.Batch, acting bool) {
	return e.encode(messages, sender, indexer, false)
}

// EncodeDeferred is Encode for a message that is held back. It has no producer, and keeps its timestamp in a header.
func (e *Encoder) EncodeDeferred(messages []Message, indexer Indexer) store.Batch {
	out, _ := e.encode(messages, kafka.NoProducer, indexer, true)
	return out
}

func (e *Encoder) encode(messages []Message, sender kafka.Producer, indexer Indexer, deferred bool) (out store.Batch, acting bool) {
	const recordOverhead = 128
	size := kafka.BatchHeaderSize
	for index := range messages {
		size += len(messages[index].Body) + len(messages[index].Properties) + recordOverhead
	}
	out.Owner = buffer.Get(size)
	out.Owner.Extend(kafka.BatchHeaderSize)
	header := kafka.BatchHeader{
		Span: int32(len(messages)), RecordCount: int32(len(messages)), Producer: sender,
		BaseTimestamp: messages[0].BornTime, MaxTimestamp: math.MinInt64,
	}
	e.envelope, e.keys = append(e.envelope[:0], allPlain), e.keys[:0]
	for index := range messages {
		message := &messages[index]
		record := kafka.Record{TimestampDelta: message.BornTime - header.BaseTimestamp, OffsetDelta: int32(index)}
		marks := e.split(message, &record)
		if deferred {
			e.name = strconv.AppendInt(e.name[:0], message.BornTime, 10)
			e.headers.Add([]byte(kafka.HeaderBornAt), e.name)
		}
		record.Headers = e.headers
		acting, out.TagMask = acting || marks.Acts, out.TagMask|filter.TagMask(marks.Tag)
		e.keys = indexer.Add(e.keys, record.OffsetDelta, &marks, nil)
		out.Owner.Grow(record.Size())
		out.Owner.Bytes = record.AppendTo(out.Owner.Bytes)
		e.envelope = appendItem(e.envelope, message, e.hidden, true)
		if message.Codec != BodyPlain {
			e.envelope[0] = someCompressed
		}
		header.MaxTimestamp = max(header.MaxTimestamp, message.BornTime)
	}
	out.Records, out.Envelope, out.Keys = out.Owner.Bytes, e.envelope, e.keys
	out.Records.Seal(header)
	return out, acting
}

// split deals a message's properties out to the record and to those hidden from Kafka consumers.
// Of a repeated property the last counts, as it does in the clients' maps.
func (e *Encoder) split(message *Message, record *kafka.Record) (marks Marks) {
	e.headers.Reset()
	e.hidden = e.hidden[:0]
	if record.Value = message.Body; len(message.Body) == 0 {
		record.Value = []byte{}
		if flag, _ := message.Properties.Get(property.Tombstone); string(flag) == "true" {
			record.Value = nil
		}
	}
	var origin []byte
	for name, value := range message.Properties.All() {
		switch {
		case string(name) == property.Tag:
			marks.Tag = value
		case string(name) == property.ID:
			marks.ID = value
		case string(name) == property.Keys:
			record.Key, marks.Keys = value, value
		case string(name) == property.Tombstone && record.Value == nil:
		// Some Kafka clients throw on a header name that is not UTF-8.
		case rocketmq.IsSystemProperty(name) || !utf8.Valid(name):
			e.hidden = rocketmq.AppendProperty(e.hidden, name, value)
			if marks.Acts = marks.Acts || property.Defers(name); string(name) == property.OriginTopic {
				origin = value
			}
		case hasPrefixFold(name, kafka.HeaderPrefix):
			e.name = append(append(e.name[:0], headerEscape...), name...)
			e.headers.Add(e.name, value)
		default:
			e.headers.Add(name, value)
		}
	}
	e.addMark(kafka.HeaderTag, property.Tag, marks.Tag)
	e.addMark(kafka.HeaderID, property.ID, marks.ID)
	// A RocketMQ consumer may send its own retry; Kafka consumers see it like one that the broker made.
	if origin != nil {
		e.headers.Add([]byte(kafka.HeaderOriginTopic), []byte(FromRocketMQName(string(origin))))
		e.headers.Add([]byte(kafka.HeaderReconsumeTimes), []byte(strconv.Itoa(int(message.ReconsumeTimes))))
	}
	return marks
}

// addMark hides a value that the broker would refuse as a header, so that a Kafka application can
// forward whatever it consumed.
func (e *Encoder) addMark(header, name string, value []byte) {
	if isMark(value) {
		e.headers.Add([]byte(header), value)
	} else if value != nil {
		e.hidden = rocketmq.AppendProperty(e.hidden, name, value)
	}
}
