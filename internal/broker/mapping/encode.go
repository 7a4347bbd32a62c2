package mapping

import (
	"math"
	"sync"
	"unicode/utf8"

	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/filter"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Encoded is native messages in their stored form.
type Encoded struct {
	Records kafka.Batch
	// Owner holds Records. The caller releases it.
	Owner *buffer.Buffer
	// Envelope is valid until the encoder is released.
	Envelope []byte
	TagMask  uint64
	// Deferral names a property that asks for a message to be held back, if there is one.
	Deferral string
}

// Encoder is scratch space for Encode.
type Encoder struct {
	headers        kafka.Headers
	envelope, name []byte
	hidden         rocketmq.Properties
}

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// GetEncoder returns an encoder, which the caller releases.
func GetEncoder() *Encoder {
	encoder, _ := encoders.Get().(*Encoder)
	return encoder
}

// Release gives the encoder back.
func (e *Encoder) Release() { encoders.Put(e) }

// Encode turns one or more messages into a record batch and its envelope.
func (e *Encoder) Encode(messages []Message) Encoded {
	const recordOverhead = 64
	size := kafka.BatchHeaderSize
	for index := range messages {
		size += len(messages[index].Body) + len(messages[index].Properties) + recordOverhead
	}
	out := Encoded{Owner: buffer.Get(size)}
	out.Owner.Extend(kafka.BatchHeaderSize)
	header := kafka.BatchHeader{
		Span: int32(len(messages)), RecordCount: int32(len(messages)), Producer: kafka.NoProducer,
		BaseTimestamp: messages[0].BornTime, MaxTimestamp: math.MinInt64,
	}
	e.envelope = append(e.envelope[:0], allPlain)
	for index := range messages {
		message := &messages[index]
		record := kafka.Record{TimestampDelta: message.BornTime - header.BaseTimestamp, OffsetDelta: int32(index)}
		e.split(message, &record, &out)
		out.Owner.Grow(record.Size())
		out.Owner.Bytes = record.AppendTo(out.Owner.Bytes)
		e.envelope = appendItem(e.envelope, message, e.hidden)
		if message.Codec != BodyPlain {
			e.envelope[0] = someCompressed
		}
		header.MaxTimestamp = max(header.MaxTimestamp, message.BornTime)
	}
	out.Records, out.Envelope = out.Owner.Bytes, e.envelope
	out.Records.Seal(header)
	return out
}

// split deals a message's properties out to the record and to those hidden from Kafka consumers.
// Of a repeated property the last counts, as it does in the clients' maps.
func (e *Encoder) split(message *Message, record *kafka.Record, out *Encoded) {
	e.headers.Reset()
	e.hidden = e.hidden[:0]
	if record.Value = message.Body; len(message.Body) == 0 {
		record.Value = []byte{}
		if flag, _ := message.Properties.Get(propertyTombstone); string(flag) == "true" {
			record.Value = nil
		}
	}
	var tag, id []byte
	for name, value := range message.Properties.All() {
		switch {
		case string(name) == propertyTag:
			tag = value
		case string(name) == propertyID:
			id = value
		case string(name) == propertyKeys:
			record.Key = value
		case string(name) == propertyTombstone && record.Value == nil:
		// Some Kafka clients throw on a header name that is not UTF-8.
		case isSystemProperty(name) || !utf8.Valid(name):
			e.hidden = rocketmq.AppendProperty(e.hidden, name, value)
			if defers(name, value) {
				out.Deferral = string(name)
			}
		case hasPrefixFold(name, headerPrefix):
			e.name = append(append(e.name[:0], headerEscape...), name...)
			e.headers.Add(e.name, value)
		default:
			e.headers.Add(name, value)
		}
	}
	e.addMark(headerTag, propertyTag, tag)
	e.addMark(headerID, propertyID, id)
	out.TagMask |= filter.TagMask(tag)
	record.Headers = e.headers
}

// addMark hides a value that the broker would refuse as a header, so that a Kafka application can
// forward whatever it consumed.
func (e *Encoder) addMark(header, property string, value []byte) {
	if isMark(value) {
		e.headers.Add([]byte(header), value)
	} else if value != nil {
		e.hidden = rocketmq.AppendProperty(e.hidden, property, value)
	}
}
