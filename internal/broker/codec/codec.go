// Package codec encodes the fields of facts and envelopes: varints and length-prefixed bytes.
//
// Fields have no tags, so their order is the stored format. Decoding never panics or reads past its input, and
// Err refuses bytes that are left over: a field that this program does not know is never dropped unseen.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed marks bytes that end early or run on. Checksums rule out damage, so it means a bug
// or another version's layout.
var ErrMalformed = errors.New("its fields do not match its length")

// Encoder is the bytes so far; each method returns them with one more field.
type Encoder []byte

// Int adds a signed number.
func (e Encoder) Int(value int64) Encoder { return binary.AppendVarint(e, value) }

// Uint adds an unsigned number.
func (e Encoder) Uint(value uint64) Encoder { return binary.AppendUvarint(e, value) }

// Count adds the length of a list that follows.
func (e Encoder) Count(count int) Encoder { return e.Uint(uint64(count)) }

// Bool adds a flag.
func (e Encoder) Bool(value bool) Encoder {
	if value {
		return append(e, 1)
	}
	return append(e, 0)
}

// Bytes adds a byte string.
func (e Encoder) Bytes(value []byte) Encoder { return append(e.Count(len(value)), value...) }

// Text adds a string.
func (e Encoder) Text(value string) Encoder { return append(e.Count(len(value)), value...) }

// ID adds a fixed-size identifier.
func (e Encoder) ID(value [16]byte) Encoder { return append(e, value[:]...) }

// Decoder reads the fields in the order they were added. After a failure all are zero.
type Decoder struct {
	Rest   []byte
	failed bool
}

// Err reports whether every field was there and no bytes are left.
func (d *Decoder) Err() error {
	if d.failed || len(d.Rest) > 0 {
		return ErrMalformed
	}
	return nil
}

func (d *Decoder) take(size int) []byte {
	if size < 0 || size > len(d.Rest) {
		d.Rest, d.failed = nil, true
		return nil
	}
	taken := d.Rest[:size:size]
	d.Rest = d.Rest[size:]
	return taken
}

// Uint reads an unsigned number.
func (d *Decoder) Uint() uint64 {
	if len(d.Rest) > 0 && d.Rest[0] < 0x80 {
		value := d.Rest[0]
		d.Rest = d.Rest[1:]
		return uint64(value)
	}
	value, size := binary.Uvarint(d.Rest)
	if size <= 0 {
		value, size = 0, -1
	}
	d.take(size)
	return value
}

// Int reads a signed number.
func (d *Decoder) Int() int64 {
	zigzag := d.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Count reads the length of a list whose items take at least a byte each.
func (d *Decoder) Count() int {
	count := d.Uint()
	if count > uint64(len(d.Rest)) {
		d.take(-1)
		return 0
	}
	return int(count)
}

// Bool reads a flag.
func (d *Decoder) Bool() bool { return d.Uint() != 0 }

// Bytes reads a byte string, which aliases the input.
func (d *Decoder) Bytes() []byte { return d.take(d.Count()) }

// Text reads a string.
func (d *Decoder) Text() string { return string(d.Bytes()) }

// ID reads a fixed-size identifier.
func (d *Decoder) ID() (value [16]byte) {
	copy(value[:], d.take(len(value)))
	return value
}
