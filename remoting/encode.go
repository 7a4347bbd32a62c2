package remoting

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zlib"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/buffer"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	// maxServedSize leaves a pull's header room in the frame.
	maxServedSize = rocketmq.MaxFrameSize - 1<<10

	// allCodecsVersion is 4.9.4. Older Java clients, and the Go client, inflate only zlib.
	allCodecsVersion = 401

	usualPageSize = 64 << 10
)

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
	message := p.session.served(e.properties.Bytes, stored, p.header.Topic, p.queue.Index, p.queue.MessageID(stored.Offset))
	e.properties.Bytes = message.Properties
	// The first look spares the work of fitting a body that will not be taken.
	if !e.hasRoom(&message) {
		return false
	}
	if p.session.server.fitBody(&message, p.request.Version); !e.hasRoom(&message) {
		return false
	}
	e.body.Grow(max(message.Size(), usualPageSize-len(e.body.Bytes)))
	e.body.Bytes = message.Append(e.body.Bytes)
	p.span.Messages, p.span.Last = p.span.Messages+1, stored.Offset
	return true
}

func (e *encoder) hasRoom(message *rocketmq.Message) bool {
	return len(e.body.Bytes) == 0 || len(e.body.Bytes)+message.Size() <= e.limit
}

// served returns a stored message as this connection's client is to see it, but for fitBody. It adds
// the properties that stock stores with every message, which keeps them from the log. They are written
// over storage, which may be nil.
func (s *session) served(storage []byte, stored *broker.Message, topic string, queue int32, id int64) rocketmq.Message {
	message := rocketmq.Message{
		Topic:          topic,
		QueueID:        queue,
		QueueOffset:    stored.Offset,
		PhysicalOffset: id,
		Flag:           stored.Flag,
		SysFlag:        stored.SysFlag(),
		BornTime:       stored.BornTime,
		BornHost:       stored.BornHost,
		StoreTime:      stored.StoreTime,
		StoreHost:      s.storeHost,
		ReconsumeTimes: stored.ReconsumeTimes,
		Body:           stored.Body,
		Properties:     append(storage[:0], stored.Properties...),
	}
	if !message.BornHost.IsValid() {
		message.BornHost = message.StoreHost
	}
	var hasCluster, hasRegion bool
	for name, value := range stored.Properties.All() {
		switch string(name) {
		case property.Cluster:
			hasCluster = true
		case property.Region:
			hasRegion = true
		case property.Half:
			if bytes.EqualFold(value, []byte("true")) {
				message.SysFlag |= rocketmq.SysFlagCommitted
			}
		}
	}
	if !hasCluster {
		message.Properties = withProperty(message.Properties, property.Cluster, s.server.identity.ClusterName)
	}
	if !hasRegion {
		message.Properties = withProperty(message.Properties, property.Region, region)
	}
	return message
}

// withProperty adds a property if it fits, which it does unless a retry has used up the room.
func withProperty(properties rocketmq.Properties, name, value string) rocketmq.Properties {
	const separators = 3
	if len(properties)+len(name)+len(value)+separators > rocketmq.MaxPropertiesSize {
		return properties
	}
	return rocketmq.AppendProperty(properties, name, value)
}

func needsTranscoding(message *rocketmq.Message, clientVersion int32) bool {
	return len(message.Body) > 0 && clientVersion < allCodecsVersion && message.SysFlag&rocketmq.SysFlagCodecMask != 0
}

// fitBody gives the body a form that a client of that version can read, and that a frame can hold.
func (s *Server) fitBody(message *rocketmq.Message, clientVersion int32) {
	size := len(message.Body)
	if needsTranscoding(message, clientVersion) {
		// A body that does not inflate goes out as it came in.
		var stored broker.Message
		_ = stored.SetSysFlag(message.SysFlag) // it was checked when it was sent
		if plain, err := s.broker.InflateBody(stored.Codec, message.Body); err == nil {
			setBody(message, plain, 0)
		}
	}
	if message.Size() > maxServedSize && message.SysFlag&rocketmq.SysFlagCompressed == 0 {
		setBody(message, deflate(message.Body), rocketmq.SysFlagCompressed)
	}
	if message.Size() > maxServedSize {
		message.Body, message.Properties = nil, withProperty(slices.Clip(message.Properties), property.ValueOmitted, strconv.Itoa(size))
	}
	if len(message.Body) == 0 {
		setBody(message, rocketmqwire.EmptyZlib, rocketmq.SysFlagCompressed)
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
