// Package rocketmq encodes and decodes RocketMQ's remoting protocol: frames with either header
// codec, stored and batched messages, offset ids, and the JSON dialect of request bodies.
//
// The package does no I/O and serves clients and servers alike. Decoders never modify their input
// and check every length against it; their results point into that input unless stated otherwise.
// A [Command] that is reused decodes a send and encodes its reply without allocating.
package rocketmq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
)

// MaxFrameSize is the largest frame that Java peers accept, its four length bytes included.
const MaxFrameSize = 16 << 20

// maxFields bounds the memory that a header can claim. The largest real header has about twenty.
const maxFields = 256

// ErrMalformed is wrapped by every error that reports undecodable input.
var ErrMalformed = errors.New("malformed RocketMQ data")

func malformed(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, arguments...))
}

// Codec is the encoding of a frame's header. A reply uses the codec of its request.
type Codec uint8

// The header codecs.
const (
	CodecJSON   Codec = 0
	CodecBinary Codec = 1
)

// Bits of [Command.Flag].
const (
	FlagResponse int32 = 1
	FlagOneWay   int32 = 2
)

// Field is one of a header's extFields.
type Field struct{ Name, Value []byte }

// Command is one request or reply. The zero value is an empty JSON request. Copy it with
// [Command.Clone], because plain copies share the storage of their fields.
type Command struct {
	Codec    Codec
	Code     Code
	Language Language
	Version  int32
	Opaque   int32 // chosen by the requester, echoed in the reply
	Flag     int32
	Remark   string
	Fields   []Field
	Body     []byte

	// text backs the fields that do not point into a frame. It only grows until the next Reset,
	// so growth leaves earlier fields valid.
	text []byte
}

// NewRequest returns a JSON request that names this package's language and version.
func NewRequest(code Code) *Command {
	return &Command{Code: code, Language: LanguageGo, Version: Version}
}

// Reset empties the command and keeps its storage, which invalidates its earlier fields.
func (c *Command) Reset() {
	*c = Command{Fields: c.Fields[:0], text: c.text[:0]}
}

// ResetAsReply makes c an empty reply to request.
func (c *Command) ResetAsReply(request *Command, code Code) {
	c.Reset()
	c.Codec, c.Opaque = request.Codec, request.Opaque
	c.Code, c.Language, c.Version, c.Flag = code, LanguageGo, Version, FlagResponse
}

// IsResponse reports whether the command answers a request.
func (c *Command) IsResponse() bool { return c.Flag&FlagResponse != 0 }

// IsOneWay reports whether the sender wants no reply.
func (c *Command) IsOneWay() bool { return c.Flag&FlagOneWay != 0 }

// Clone returns a copy that shares nothing with c or the frame that c was decoded from.
func (c *Command) Clone() *Command {
	size := 0
	for _, field := range c.Fields {
		size += len(field.Name) + len(field.Value)
	}
	clone := *c
	clone.Fields, clone.text = make([]Field, 0, len(c.Fields)), make([]byte, 0, size)
	clone.Body = bytes.Clone(c.Body)
	for _, field := range c.Fields {
		addField(&clone, field.Name, field.Value)
	}
	return &clone
}

// Field returns a field's value. Of a repeated name the last counts, as in Java's map.
func (c *Command) Field(name string) (value []byte, found bool) {
	for i := len(c.Fields) - 1; i >= 0; i-- {
		if string(c.Fields[i].Name) == name {
			return c.Fields[i].Value, true
		}
	}
	return nil, false
}

// Text returns a copy of a field's value, or "" if there is no such field.
func (c *Command) Text(name string) string {
	value, _ := c.Field(name)
	return string(value)
}

// Add appends a text field.
func (c *Command) Add(name, value string) *Command { return addField(c, name, value) }

// AddBytes appends a text field, copying value.
func (c *Command) AddBytes(name string, value []byte) *Command { return addField(c, name, value) }

// AddInt appends a decimal field.
func (c *Command) AddInt(name string, value int64) *Command {
	var digits [20]byte
	return addField(c, name, strconv.AppendInt(digits[:0], value, 10))
}

func addField[N, V string | []byte](c *Command, name N, value V) *Command {
	start := len(c.text)
	c.text = append(append(c.text, name...), value...)
	middle, end := start+len(name), len(c.text)
	c.Fields = append(c.Fields, Field{c.text[start:middle:middle], c.text[middle:end:end]})
	return c
}

// CheckFrameStart reports what is wrong with a frame of the given size (without its length prefix)
// that begins with head, so that a server can refuse it before buffering the rest.
func CheckFrameStart(size int, head []byte) error {
	switch {
	case size > MaxFrameSize-4:
		return malformed("a frame of %d bytes exceeds the limit of %d", size, MaxFrameSize-4)
	case size < 4 || len(head) < 4:
		return malformed("a frame of %d bytes has no room for a header", size)
	case Codec(head[0]) > CodecBinary:
		return malformed("unknown header codec %d", head[0])
	case headerSize(head) > size-4:
		return malformed("a header of %d bytes does not fit a frame of %d", headerSize(head), size)
	}
	return nil
}

func headerSize(frame []byte) int { return int(binary.BigEndian.Uint32(frame) & 0xFFFFFF) }

// Decode replaces c with the command in frame, which excludes the four length bytes.
// Fields and Body stay valid while frame does, and until c is reset or decoded into again.
func (c *Command) Decode(frame []byte) error {
	c.Reset()
	if err := CheckFrameStart(len(frame), frame); err != nil {
		return err
	}
	end := 4 + headerSize(frame)
	c.Codec, c.Body = Codec(frame[0]), frame[end:]
	if c.Codec == CodecBinary {
		return c.decodeBinaryHeader(frame[4:end])
	}
	return c.decodeJSONHeader(frame[4:end])
}

// Append appends the whole frame, length bytes included. A code or version that the binary codec
// cannot hold is sent as JSON, which every peer reads.
func (c *Command) Append(dst []byte) []byte {
	return append(c.AppendHeader(dst, len(c.Body)), c.Body...)
}

// AppendHeader appends all of the frame but its body, which the caller supplies: bodySize bytes.
func (c *Command) AppendHeader(dst []byte, bodySize int) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0, 0, 0, 0, 0)
	codec := CodecJSON
	if c.Codec == CodecBinary && c.Code == Code(int16(c.Code)) && c.Version == int32(int16(c.Version)) {
		codec, dst = CodecBinary, c.appendBinaryHeader(dst)
	} else {
		dst = c.appendJSONHeader(dst)
	}
	size := len(dst) - start - 8
	binary.BigEndian.PutUint32(dst[start:], uint32(4+size+bodySize))
	binary.BigEndian.PutUint32(dst[start+4:], uint32(codec)<<24|uint32(size))
	return dst
}
