package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// RocketMQRequests sends ready-made requests shaped like the Java client's: one uncompressed message,
// a JSON header with compact field names, and a UNIQ_KEY of its own.
type RocketMQRequests struct {
	// BrokerName chooses the master that takes the load. It may be empty if there is only one.
	BrokerName string
}

func (RocketMQRequests) name() string { return "rocketmq" }

func (RocketMQRequests) validate(o Options) error {
	return between("--in-flight", o.InFlight, 1, maxPipeline)
}

func (t *rocketMQTopic) connect(ctx context.Context) (senders []sender, err error) {
	for range t.options.Senders {
		connection, err := dialPipeline(ctx, t.masterAddress(), newSendDialect(t.name, t.options.Size))
		if err != nil {
			return senders, err
		}
		senders = append(senders, connection)
	}
	return senders, nil
}

// sendDialect reuses its commands and buffers, so that it allocates nothing per message.
type sendDialect struct {
	header rocketmq.SendHeader
	// serial is the end of UNIQ_KEY in the header's properties.
	serial []byte
	size   int
	frame  []byte

	command, response rocketmq.Command
}

func newSendDialect(topic string, size int) *sendDialect {
	// UNIQ_KEY has 32 digits: the topic's random suffix, then round and index.
	const serialSize = 16
	key := strings.ToUpper(topic[len(topic)-16:]) + strings.Repeat("0", serialSize)
	properties := rocketmq.AppendProperty(rocketmq.AppendProperty(nil, "WAIT", "true"), "UNIQ_KEY", key)
	value, _ := properties.Get("UNIQ_KEY")
	return &sendDialect{
		header: rocketmq.SendHeader{
			ProducerGroup: []byte(clientName), Topic: []byte(topic),
			DefaultTopic: []byte(rocketmq.DefaultTopic), DefaultTopicQueues: 4, Properties: properties,
		},
		serial: value[len(value)-serialSize:],
		size:   size,
	}
}

func (d *sendDialect) request(r *round, slot int, f *flight) []byte {
	serial := uint64(r.number)<<32 | uint64(f.index)
	for i := range d.serial {
		d.serial[i] = "0123456789ABCDEF"[serial>>(60-4*i)&15]
	}
	d.header.QueueID, d.header.BornTime = int32(f.index%r.Partitions), r.epoch.Add(f.sentAt).UnixMilli()
	c := &d.command
	c.Reset()
	c.Code, c.Language, c.Version, c.Opaque = rocketmq.RequestSendCompact, rocketmq.LanguageGo, rocketmq.Version, int32(slot)
	d.header.Encode(c)

	header := c.AppendHeader(d.frame[:0], d.size)
	d.frame = slices.Grow(header, d.size)[:len(header)+d.size]
	r.payloads.fill(d.frame[len(header):], r.number, f.index)
	return d.frame
}

func (d *sendDialect) reply(frame []byte) (slot int, busy bool, err error) {
	if err := d.response.Decode(frame); err != nil {
		return 0, false, err
	}
	if !d.response.IsResponse() {
		return 0, false, fmt.Errorf("the broker sent request %d instead of a reply", d.response.Code)
	}
	// RocketMQ sheds sends that have queued for 200 ms, which a cold or saturated broker does.
	if d.response.Code == rocketmq.ReplyBusy {
		return int(d.response.Opaque), true, nil
	}
	return int(d.response.Opaque), false, refusal(&d.response)
}

// refusal returns nil for a reply that reports plain success.
func refusal(reply *rocketmq.Command) error {
	if reply.Code == rocketmq.ReplyOK {
		return nil
	}
	return fmt.Errorf("refused with code %d: %s", reply.Code, reply.Remark)
}
