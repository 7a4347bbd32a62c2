package rocketmq

import "encoding/binary"

// reader walks big-endian data. After it runs out it returns zeros, and short stays set.
type reader struct {
	data  []byte
	short bool
}

func (r *reader) bytes(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.data, r.short = nil, true
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) uint8() uint8 {
	if b := r.bytes(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) int16() int16 {
	if b := r.bytes(2); b != nil {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (r *reader) int32() int32 {
	if b := r.bytes(4); b != nil {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (r *reader) int64() int64 {
	if b := r.bytes(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func appendInt16(dst []byte, v int) []byte   { return binary.BigEndian.AppendUint16(dst, uint16(v)) }
func appendInt32(dst []byte, v int32) []byte { return binary.BigEndian.AppendUint32(dst, uint32(v)) }
func appendInt64(dst []byte, v int64) []byte { return binary.BigEndian.AppendUint64(dst, uint64(v)) }

func (c *Command) decodeBinaryHeader(header []byte) error {
	r := reader{data: header}
	c.Code = Code(r.int16())
	c.Language = Language(r.uint8())
	c.Version = int32(r.int16())
	c.Opaque = r.int32()
	c.Flag = r.int32()
	c.Remark = string(r.bytes(int(r.int32())))
	fields := reader{data: r.bytes(int(r.int32()))}
	for len(fields.data) > 0 {
		if len(c.Fields) == maxFields {
			return malformed("a header has more than %d fields", maxFields)
		}
		name := fields.bytes(int(fields.int16()))
		c.Fields = append(c.Fields, Field{name, fields.bytes(int(fields.int32()))})
	}
	if r.short || fields.short {
		return malformed("a binary header ends inside a value")
	}
	return nil
}

func (c *Command) appendBinaryHeader(dst []byte) []byte {
	dst = append(appendInt16(dst, int(c.Code)), byte(c.Language))
	dst = appendInt32(appendInt32(appendInt16(dst, int(c.Version)), c.Opaque), c.Flag)
	dst = append(appendInt32(dst, int32(len(c.Remark))), c.Remark...)
	dst = appendInt32(dst, 0)
	start := len(dst)
	for _, field := range c.Fields {
		dst = append(appendInt16(dst, len(field.Name)), field.Name...)
		dst = append(appendInt32(dst, int32(len(field.Value))), field.Value...)
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}
