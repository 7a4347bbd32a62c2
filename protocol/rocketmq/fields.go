package rocketmq

import (
	"bytes"
	"math"
)

// FieldReader reads typed fields from a command. It keeps the first error, so that a caller can read
// all that it needs and check once.
type FieldReader struct {
	command *Command
	err     error
}

// Read returns a reader of the command's fields.
func (c *Command) Read() FieldReader { return FieldReader{command: c} }

// Err returns the first fault found, which names its field and wraps [ErrMalformed].
func (r *FieldReader) Err() error { return r.err }

func (r *FieldReader) missing(name string) {
	if r.err == nil {
		r.err = malformed("the field %s is missing", name)
	}
}

// Text returns a field that must be there and not empty.
func (r *FieldReader) Text(name string) string {
	value := r.command.Text(name)
	if value == "" {
		r.missing(name)
	}
	return value
}

// Int64 returns a number that must be there.
func (r *FieldReader) Int64(name string) int64 {
	value, found := r.command.Field(name)
	if !found {
		r.missing(name)
	}
	return r.parse64(name, value)
}

// Int32 returns a number that must be there.
func (r *FieldReader) Int32(name string) int32 { return r.narrow(name, r.Int64(name)) }

// Int64Or returns a number, or fallback if the field is absent or empty.
func (r *FieldReader) Int64Or(name string, fallback int64) int64 {
	if value, _ := r.command.Field(name); len(value) > 0 {
		return r.parse64(name, value)
	}
	return fallback
}

// Int32Or returns a number, or fallback if the field is absent or empty.
func (r *FieldReader) Int32Or(name string, fallback int32) int32 {
	return r.narrow(name, r.Int64Or(name, int64(fallback)))
}

// BoolOr returns a truth value, or fallback if the field is absent.
func (r *FieldReader) BoolOr(name string, fallback bool) bool {
	if value, found := r.command.Field(name); found {
		return parseBool(value)
	}
	return fallback
}

func (r *FieldReader) parse64(name string, text []byte) int64 {
	value, ok := parseInt(text)
	if !ok && r.err == nil {
		r.err = malformed("the field %s is %.40q, not an integer", name, text)
	}
	return value
}

func (r *FieldReader) parse32(name string, text []byte) int32 {
	return r.narrow(name, r.parse64(name, text))
}

func (r *FieldReader) narrow(name string, value int64) int32 {
	if value != int64(int32(value)) && r.err == nil {
		r.err = malformed("the field %s is %d, beyond 32 bits", name, value)
	}
	return int32(value)
}

// parseBool follows Java: anything but "true" is false.
func parseBool(text []byte) bool { return bytes.EqualFold(text, []byte("true")) }

// parseInt is strconv.ParseInt for bytes, without its allocation.
func parseInt(text []byte) (value int64, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 19 { // 19 digits cannot overflow the unsigned sum
		return 0, false
	}
	var magnitude uint64
	for _, digit := range text {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		magnitude = magnitude*10 + uint64(digit-'0')
	}
	if negative {
		return -int64(magnitude), magnitude <= 1<<63
	}
	return int64(magnitude), magnitude <= math.MaxInt64
}
