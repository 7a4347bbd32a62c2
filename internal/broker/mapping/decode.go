package mapping

import (
	"encoding/base64"
	"strconv"

	"github.com/twinmq/twinmq/internal/broker/codec"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Decoder turns stored records into messages. A message is valid until the next is decoded.
type Decoder struct {
	message Message
	scratch []byte
	// named holds the header names of the current record that are properties already.
	named         map[string]struct{}
	room, omitted int
}

// Decode returns a record as RocketMQ clients see it. For a native batch it takes the record's item.
// Offset and StoreTime are left to the caller.
func (d *Decoder) Decode(batch kafka.Batch, record *kafka.Record, items *codec.Decoder) *Message {
	message := &d.message
	*message = Message{Properties: message.Properties[:0], BornTime: batch.Timestamp(record)}
	var hidden rocketmq.Properties
	native := false
	if len(items.Rest) > 0 {
		if hidden, native = ReadItem(items, message); native {
			// The born time is the producer's own, also where Kafka consumers see the append time.
			message.BornTime = batch.Header().BaseTimestamp + record.TimestampDelta
		}
	}
	d.fill(record, hidden, native)
	return message
}

// fill sets the message's body and properties.
func (d *Decoder) fill(record *kafka.Record, hidden rocketmq.Properties, native bool) {
	message := &d.message
	if message.Body = record.Value; record.Value == nil {
		message.Properties = rocketmq.AppendProperty(message.Properties, property.Tombstone, "true")
	}
	if native {
		d.restore(record, hidden)
		return
	}
	// A retry's additions come out of the room that was left for them, so it loses no header.
	const retryRoom = 384
	d.room = rocketmq.MaxPropertiesSize - PropertyRoom - max(len(hidden)-retryRoom, 0)
	d.convert(record)
	message.Properties = append(message.Properties, hidden...)
}

// restore undoes Encoder.split.
func (d *Decoder) restore(record *kafka.Record, hidden rocketmq.Properties) {
	properties := d.message.Properties
	properties = append(properties, hidden...)
	if record.Key != nil {
		properties = rocketmq.AppendProperty(properties, property.Keys, record.Key)
	}
	for name, value := range record.Headers.All() {
		switch {
		case string(name) == kafka.HeaderTag:
			properties = rocketmq.AppendProperty(properties, property.Tag, value)
		case string(name) == kafka.HeaderID:
			properties = rocketmq.AppendProperty(properties, property.ID, value)
		case hasPrefixFold(name, headerEscape):
			properties = rocketmq.AppendProperty(properties, name[len(headerEscape):], value)
		case hasPrefixFold(name, kafka.HeaderPrefix): // the broker added it for Kafka consumers
		default:
			properties = rocketmq.AppendProperty(properties, name, value)
		}
	}
	d.message.Properties = properties
}

// convert maps a Kafka producer's record. The marks go first, so they always fit.
func (d *Decoder) convert(record *kafka.Record) {
	var marks Marks
	_ = marks.Read(record.Headers) // they were checked when the record was stored
	d.omitted = 0
	keys := marks.Keys
	if keys == nil && isPropertyText(record.Key) {
		keys = record.Key
	}
	for _, mark := range [...]struct {
		name  string
		value []byte
	}{{property.Tag, marks.Tag}, {property.ID, marks.ID}, {property.Keys, keys}} {
		if mark.value != nil {
			d.add([]byte(mark.name), mark.value)
		}
	}
	if len(record.Key) > 0 && (keys == nil || marks.Keys != nil) {
		d.scratch = base64.StdEncoding.AppendEncode(d.scratch[:0], record.Key)
		d.add([]byte(propertyKey), d.scratch)
	}
	d.convertHeaders(record.Headers, &marks)
	if d.omitted > 0 {
		d.message.Properties = rocketmq.AppendProperty(d.message.Properties, propertyOmitted, strconv.Itoa(d.omitted))
	}
}

func (d *Decoder) convertHeaders(headers kafka.Headers, marks *Marks) {
	// Looking through the properties so far is cheapest for a few headers, and quadratic for many.
	const fewHeaders = 16
	many := headers.Len() > fewHeaders
	if d.named = nil; many {
		d.named = map[string]struct{}{}
	}
	index := -1
	for name, value := range headers.All() {
		index++
		if marks.field(name) != nil {
			continue
		}
		plain := name
		if hasPrefixFold(name, headerEscape) {
			plain = name[len(headerEscape):]
		}
		if isPropertyText(plain) && isPropertyText(value) && !isReservedProperty(plain) && !d.has(plain) {
			if d.add(plain, value) && many {
				d.named[string(plain)] = struct{}{}
			}
			continue
		}
		d.scratch = strconv.AppendInt(append(d.scratch[:0], propertyHeader...), int64(index), 10)
		nameLength := len(d.scratch)
		d.scratch = base64.StdEncoding.AppendEncode(d.scratch, name)
		if value != nil {
			d.scratch = base64.StdEncoding.AppendEncode(append(d.scratch, ':'), value)
		}
		d.add(d.scratch[:nameLength], d.scratch[nameLength:])
	}
}

func (d *Decoder) has(name []byte) bool {
	if d.named != nil {
		_, found := d.named[string(name)]
		return found
	}
	for existing := range d.message.Properties.All() {
		if string(existing) == string(name) {
			return true
		}
	}
	return false
}

// add counts a property as omitted if it would leave no room for that count.
func (d *Decoder) add(name, value []byte) bool {
	const countSize = len(propertyOmitted) + 12
	if len(d.message.Properties)+len(name)+len(value)+2 > d.room-countSize {
		d.omitted++
		return false
	}
	d.message.Properties = rocketmq.AppendProperty(d.message.Properties, name, value)
	return true
}
