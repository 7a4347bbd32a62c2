package kafka

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"math/bits"
)

// Record is one record of a batch. A nil Key or Value is null, which differs from empty.
type Record struct {
	TimestampDelta int64
	OffsetDelta    int32
	Key, Value     []byte
	Headers        Headers
}

// Headers is a record's headers in their wire form. The zero value has none.
type Headers struct {
	count   int
	encoded []byte
}

var (
	errRecordLength = errors.New("its length does not match its content")
	errRecordField  = errors.New("a field is cut short or out of range")
)

// Cut reads the record that the uncompressed payload starts with, and returns what follows it.
func (r *Record) Cut(payload []byte) (rest []byte, err error) {
	outer := fields{data: payload}
	body := outer.bytes()
	if outer.failed || len(body) == 0 {
		return nil, errRecordLength
	}
	in := fields{data: body, at: 1} // past the attributes, which have no use
	r.TimestampDelta = in.varint()
	offsetDelta := in.varint32()
	r.Key, r.Value = in.bytes(), in.bytes()
	count := in.varint32()
	if in.failed || offsetDelta < 0 || count < 0 || count > int64(len(in.rest())) {
		return nil, errRecordField
	}
	r.OffsetDelta, r.Headers = int32(offsetDelta), Headers{count: int(count), encoded: in.rest()}
	for range count {
		if name, _ := in.bytes(), in.bytes(); in.failed || name == nil {
			return nil, errRecordField
		}
	}
	if len(in.rest()) > 0 {
		return nil, errRecordLength
	}
	return outer.rest(), nil
}

// AppendTo adds the record to an uncompressed payload.
func (r *Record) AppendTo(payload []byte) []byte {
	payload = append(binary.AppendVarint(payload, int64(r.bodySize())), 0)
	payload = binary.AppendVarint(payload, r.TimestampDelta)
	payload = binary.AppendVarint(payload, int64(r.OffsetDelta))
	payload = appendField(appendField(payload, r.Key), r.Value)
	return append(binary.AppendVarint(payload, int64(r.Headers.count)), r.Headers.encoded...)
}

// Size is the number of bytes that AppendTo adds.
func (r *Record) Size() int {
	size := r.bodySize()
	return varintSize(int64(size)) + size
}

func (r *Record) bodySize() int {
	// The lengths of null and empty, -1 and 0, are one byte each.
	return 1 + varintSize(r.TimestampDelta) + varintSize(int64(r.OffsetDelta)) +
		varintSize(int64(len(r.Key))) + len(r.Key) + varintSize(int64(len(r.Value))) + len(r.Value) +
		varintSize(int64(r.Headers.count)) + len(r.Headers.encoded)
}

// Len is the number of headers.
func (h Headers) Len() int { return h.count }

// All yields each header's name and value in order. A nil value is null.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		in := fields{data: h.encoded}
		for range h.count {
			if !yield(in.bytes(), in.bytes()) {
				return
			}
		}
	}
}

// Add appends a header. It must not be called on the headers of a record that was read by Cut.
func (h *Headers) Add(name, value []byte) {
	h.encoded = append(binary.AppendVarint(h.encoded, int64(len(name))), name...)
	h.encoded = appendField(h.encoded, value)
	h.count++
}

// Reset removes all headers and keeps their memory for Add.
func (h *Headers) Reset() { h.count, h.encoded = 0, h.encoded[:0] }

func appendField(to, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(to, -1)
	}
	return append(binary.AppendVarint(to, int64(len(field))), field...)
}

func varintSize(value int64) int {
	return (bits.Len64(uint64(value<<1^value>>63)|1) + 6) / 7
}

// fields reads a record's zigzag varints and byte strings. After a failure all are zero.
type fields struct {
	data   []byte
	at     int
	failed bool
}

func (f *fields) rest() []byte { return f.data[f.at:] }

func (f *fields) fail() { f.at, f.failed = len(f.data), true }

// short reads a varint of one or two bytes, as nearly all are, and is small enough to be inlined.
func (f *fields) short() (value int64, found bool) {
	if f.at+1 >= len(f.data) {
		return 0, false
	}
	if value = int64(f.data[f.at]); value >= 0x80 {
		if f.data[f.at+1] >= 0x80 {
			return 0, false
		}
		f.at++
		value = value&0x7F | int64(f.data[f.at])<<7
	}
	f.at++
	return value>>1 ^ -(value & 1), true
}

func (f *fields) varint() int64 {
	if value, found := f.short(); found {
		return value
	}
	value, size := binary.Varint(f.rest())
	if size <= 0 {
		f.fail()
		return 0
	}
	f.at += size
	return value
}

// varint32 refuses a value that is padded beyond 32 bits' length, at which consumers would stop.
func (f *fields) varint32() int64 {
	before := f.at
	value := f.varint()
	if value > math.MaxInt32 || f.at-before > binary.MaxVarintLen32 {
		f.fail()
		return 0
	}
	return value
}

func (f *fields) bytes() []byte {
	length, found := f.short()
	if !found {
		length = f.varint32()
	}
	if f.failed || length < -1 || length > int64(len(f.data)-f.at) {
		f.fail()
		return nil
	}
	if length == -1 {
		return nil
	}
	from := f.at
	f.at += int(length)
	return f.data[from:f.at:f.at]
}
