package remoting

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zlib"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	// maxServedSize leaves a pull's header room in the frame.
	maxServedSize = rocketmq.MaxFrameSize - 1<<10

	// Every stored message leaves broker.PropertyRoom, which holds both of these properties.

	// omittedProperty marks a message that is served without its body, and holds that body's size.
	omittedProperty = "KAFKA_VALUE_OMITTED"
	// clusterProperty is on every message that stock serves; a consumer needs it to build a reply.
	clusterProperty = "CLUSTER"

	// allCodecsVersion is 4.9.4. Older Java clients, and the Go client, inflate only zlib.
	allCodecsVersion = 401
	// maxTranscodedSize bounds a body that is inflated for their sake.
	maxTranscodedSize = 64 << 20

	usualPageSize = 32 << 10
)

// emptyZlib is zlib's form of no bytes. Java reads a bare empty body as null, and 4.9 then drops the
// whole reply and commits past it.
var emptyZlib = []byte{0x78, 0x9C, 0x03, 0x00, 0x00, 0x00, 0x00, 0x01}

// encoder builds the body of one pull's reply.
type encoder struct {
	pull  *pull
	limit int
	body  *buffer.Buffer
	// properties is rewritten for each message.
	properties *buffer.Buffer
}

func newEncoder(p *pull, limit int) *encoder {
	return &encoder{pull: p, limit: limit, body: buffer.Get(0), properties: buffer.Get(0)}
}

func (e *encoder) release() {
	e.body.Release()
	e.properties.Release()
}

// add appends a message, unless it would take a page that has one already past the limit.
func (e *encoder) add(stored *broker.Message) bool {
	p := e.pull
	message := rocketmq.Message{
		Topic:          p.header.Topic,
		QueueID:        p.queue.Index,
		QueueOffset:    stored.Offset,
		PhysicalOffset: p.queue.MessageID(stored.Offset),
		Flag:           stored.Flag,
		SysFlag:        sysFlagOf(stored),
		BornTime:       stored.BornTime,
		BornHost:       stored.BornHost,
		StoreTime:      stored.StoreTime,
		StoreHost:      p.session.storeHost,
		ReconsumeTimes: stored.ReconsumeTimes,
		Body:           stored.Body,
		Properties:     e.withCluster(stored.Properties),
	}
	if !message.BornHost.IsValid() {
		message.BornHost = message.StoreHost
	}
	// The first look spares the work of fitting a body that will not be taken.
	if !e.hasRoom(&message) {
		return false
	}
	if fitBody(&message, p.request.Version); !e.hasRoom(&message) {
		return false
	}
	e.body.Grow(max(message.Size(), usualPageSize-len(e.body.Bytes)))
	e.body.Bytes = message.Append(e.body.Bytes)
	return true
}

func (e *encoder) hasRoom(message *rocketmq.Message) bool {
	return len(e.body.Bytes) == 0 || len(e.body.Bytes)+message.Size() <= e.limit
}

func sysFlagOf(stored *broker.Message) (sysFlag int32) {
	switch stored.Codec {
	case broker.BodyZlib:
		sysFlag = rocketmq.SysFlagCompressed
	case broker.BodyLZ4:
		sysFlag = rocketmq.SysFlagCompressed | rocketmq.SysFlagLZ4
	case broker.BodyZstd:
		sysFlag = rocketmq.SysFlagCompressed | rocketmq.SysFlagZstd
	}
	if stored.MultiTag {
		sysFlag |= rocketmq.SysFlagMultiTag
	}
	return sysFlag
}

// withCluster adds the cluster's name, if it is missing. Adding it on the way out keeps it from the log.
func (e *encoder) withCluster(properties rocketmq.Properties) rocketmq.Properties {
	cluster := e.pull.session.server.identity.ClusterName
	if _, found := properties.Get(clusterProperty); found {
		return properties
	}
	e.properties.Bytes = rocketmq.AppendProperty(append(e.properties.Bytes[:0], properties...), clusterProperty, cluster)
	return e.properties.Bytes
}

// fitBody gives the body a form that a client of that version can read, and that a frame can hold.
func fitBody(message *rocketmq.Message, clientVersion int32) {
	size := len(message.Body)
	if size > 0 && clientVersion < allCodecsVersion && message.SysFlag&rocketmq.SysFlagCodecMask != 0 {
		// A body that does not inflate goes out as it came in.
		if plain, err := message.PlainBody(maxTranscodedSize); err == nil {
			setBody(message, plain, 0)
		}
	}
	if message.Size() > maxServedSize && message.SysFlag&rocketmq.SysFlagCompressed == 0 {
		setBody(message, deflate(message.Body), rocketmq.SysFlagCompressed)
	}
	if message.Size() > maxServedSize {
		message.Body, message.Properties = nil, rocketmq.AppendProperty(slices.Clip(message.Properties), omittedProperty, strconv.Itoa(size))
	}
	if len(message.Body) == 0 {
		setBody(message, emptyZlib, rocketmq.SysFlagCompressed)
	}
}

func setBody(message *rocketmq.Message, body []byte, compression int32) {
	message.Body = body
	message.SysFlag = message.SysFlag&^(rocketmq.SysFlagCompressed|rocketmq.SysFlagCodecMask) | compression
}

func deflate(body []byte) []byte {
	var compressed bytes.Buffer
	writer := zlib.NewWriter(&compressed)
	_, _ = writer.Write(body) // a bytes.Buffer takes all
	_ = writer.Close()
	return compressed.Bytes()
}
