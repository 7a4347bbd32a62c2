package rocketmq

import (
	"encoding/hex"
	"hash/crc32"
	"math"
	"net/netip"
)

// Bits of a message's SysFlag.
const (
	SysFlagCompressed  int32 = 0x1
	SysFlagMultiTag    int32 = 0x2
	SysFlagPrepared    int32 = 0x4 // a half message
	SysFlagCommitted   int32 = 0x8 // with SysFlagPrepared: rolled back
	sysFlagBornHostV6  int32 = 0x10
	sysFlagStoreHostV6 int32 = 0x20

	// With SysFlagCompressed these name the codec. None of them means zlib too.
	SysFlagLZ4       int32 = 0x100
	SysFlagZstd      int32 = 0x200
	SysFlagZlib      int32 = 0x300
	SysFlagCodecMask int32 = 0x700
)

const (
	magicShortTopic int32 = 0xDAA320A7 - 1<<32
	magicLongTopic  int32 = 0xDAA320AB - 1<<32 // a two-byte topic length; only Java 5 reads it

	// messageOverhead counts all but topic, body, properties and the addresses of the two hosts.
	messageOverhead = 83

	hexDigits = "0123456789ABCDEF"
)

// Message is a message as a broker serves it.
type Message struct {
	Topic          string
	QueueID        int32
	QueueOffset    int64
	PhysicalOffset int64 // identifies the message on its broker
	Flag           int32 // the application's
	SysFlag        int32 // Append sets the bits for IPv6 hosts itself
	BornTime       int64
	BornHost       netip.AddrPort // the zero value is written as 0.0.0.0:0
	StoreTime      int64
	StoreHost      netip.AddrPort
	ReconsumeTimes int32
	PreparedOffset int64      // of the half message that this one was
	Body           []byte     // as its producer compressed it, which SysFlag tells
	Properties     Properties // at most MaxPropertiesSize bytes
}

// Checksum is RocketMQ's CRC-32 of a body: the IEEE one without its top bit.
func Checksum(body []byte) int32 { return int32(crc32.ChecksumIEEE(body) & math.MaxInt32) }

// Size returns the number of bytes that Append adds.
func (m *Message) Size() int {
	size := messageOverhead + addressSize(m.BornHost) + addressSize(m.StoreHost) +
		len(m.Body) + len(m.Topic) + len(m.Properties)
	if len(m.Topic) > math.MaxInt8 {
		size++
	}
	return size
}

// Append appends the message in the layout of a pull's body.
func (m *Message) Append(dst []byte) []byte {
	magic := magicShortTopic
	if len(m.Topic) > math.MaxInt8 {
		magic = magicLongTopic
	}
	sysFlag := m.SysFlag &^ (sysFlagBornHostV6 | sysFlagStoreHostV6)
	if addressSize(m.BornHost) == 16 {
		sysFlag |= sysFlagBornHostV6
	}
	if addressSize(m.StoreHost) == 16 {
		sysFlag |= sysFlagStoreHostV6
	}
	dst = appendInt32(appendInt32(appendInt32(dst, int32(m.Size())), magic), Checksum(m.Body))
	dst = appendInt32(appendInt32(dst, m.QueueID), m.Flag)
	dst = appendInt32(appendInt64(appendInt64(dst, m.QueueOffset), m.PhysicalOffset), sysFlag)
	dst = appendHost(appendInt64(dst, m.BornTime), m.BornHost)
	dst = appendHost(appendInt64(dst, m.StoreTime), m.StoreHost)
	dst = appendInt64(appendInt32(dst, m.ReconsumeTimes), m.PreparedOffset)
	dst = append(appendInt32(dst, int32(len(m.Body))), m.Body...)
	if magic == magicLongTopic {
		dst = appendInt16(dst, len(m.Topic))
	} else {
		dst = append(dst, byte(len(m.Topic)))
	}
	dst = append(dst, m.Topic...)
	return append(appendInt16(dst, len(m.Properties)), m.Properties...)
}

// Decode reads the first message of a pull's body, verifies its checksum, and returns what follows.
// Body and Properties point into data.
func (m *Message) Decode(data []byte) (rest []byte, err error) {
	r := reader{data: data}
	size, magic, checksum := int(r.int32()), r.int32(), r.int32()
	if !r.short && magic != magicShortTopic && magic != magicLongTopic {
		return nil, malformed("a message has the unknown magic number %#x", uint32(magic))
	}
	m.QueueID, m.Flag = r.int32(), r.int32()
	m.QueueOffset, m.PhysicalOffset, m.SysFlag = r.int64(), r.int64(), r.int32()
	m.BornTime, m.BornHost = r.int64(), r.host(m.SysFlag&sysFlagBornHostV6 != 0)
	m.StoreTime, m.StoreHost = r.int64(), r.host(m.SysFlag&sysFlagStoreHostV6 != 0)
	m.ReconsumeTimes, m.PreparedOffset = r.int32(), r.int64()
	m.Body = r.bytes(int(r.int32()))
	var topic []byte
	if magic == magicLongTopic {
		topic = r.bytes(int(r.int16()))
	} else {
		topic = r.bytes(int(r.uint8()))
	}
	if string(topic) != m.Topic { // a reused Message allocates once per topic
		m.Topic = string(topic)
	}
	m.Properties = r.bytes(int(r.int16()))
	switch used := len(data) - len(r.data); {
	case r.short:
		return nil, malformed("the data ends inside a message")
	case used != size:
		return nil, malformed("a message of %d bytes claims to have %d", used, size)
	case checksum != Checksum(m.Body):
		return nil, malformed("the body of the message at offset %d fails its checksum", m.QueueOffset)
	}
	return r.data, nil
}

func addressSize(host netip.AddrPort) int {
	if address := host.Addr(); address.Is6() && !address.Is4In6() {
		return 16
	}
	return 4
}

func appendHost(dst []byte, host netip.AddrPort) []byte {
	address := host.Addr().As16() // an IPv4 address is its last four bytes
	if addressSize(host) == 4 {
		return appendInt32(append(dst, address[12], address[13], address[14], address[15]), int32(host.Port()))
	}
	return appendInt32(append(dst, address[:]...), int32(host.Port()))
}

func (r *reader) host(ipv6 bool) netip.AddrPort {
	size := 4
	if ipv6 {
		size = 16
	}
	address, _ := netip.AddrFromSlice(r.bytes(size))
	return netip.AddrPortFrom(address, uint16(r.int32()))
}

// AppendOffsetID appends the id by which clients find a message again: its broker's address and its
// physical offset, in upper-case hexadecimal.
func AppendOffsetID(dst []byte, storeHost netip.AddrPort, physicalOffset int64) []byte {
	var raw [16 + 4 + 8]byte
	for _, b := range appendInt64(appendHost(raw[:0], storeHost), physicalOffset) {
		dst = append(dst, hexDigits[b>>4], hexDigits[b&15])
	}
	return dst
}

// ParseOffsetID is the inverse of [AppendOffsetID].
func ParseOffsetID(id string) (storeHost netip.AddrPort, physicalOffset int64, err error) {
	raw, err := hex.DecodeString(id)
	if err != nil || (len(raw) != 4+4+8 && len(raw) != 16+4+8) {
		return netip.AddrPort{}, 0, malformed("%.60q is not an offset id of 32 or 56 hexadecimal digits", id)
	}
	r := reader{data: raw}
	return r.host(len(raw) > 4+4+8), r.int64(), nil
}
