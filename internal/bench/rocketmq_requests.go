package bench

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// RocketMQRequests sends ready-made requests shaped like the Java client's: one uncompressed message,
// a JSON header with compact field names, and a UNIQ_KEY of its own.
type RocketMQRequests struct {
	// BrokerName chooses the master that takes the load. It may be empty if there is only one.
	BrokerName string
	// Delay, if not 0, makes each message a timer.
	Delay time.Duration
	// Half sends half messages, and commits each, one way as Java does, once it is acknowledged.
	Half bool
}

func (RocketMQRequests) name() string { return "rocketmq" }

func (RocketMQRequests) validate(o Options) error {
	return between("--in-flight", o.InFlight, 1, maxPipeline)
}

func (t *rocketMQTopic) connect(ctx context.Context) (senders []sender, err error) {
	for range t.options.Senders {
		dialect := newSendDialect(t.name, t.options.Size, t.workload)
		if credentials := t.options.Login; credentials.User != "" {
			dialect.sign, dialect.signCommit = credentials.Signer(), credentials.Signer()
		}
		connection, err := dialPipeline(ctx, t.masterAddress(), t.options.Login, dialect)
		if err != nil {
			return senders, err
		}
		senders = append(senders, connection)
	}
	return senders, nil
}

// UNIQ_KEY has 32 digits: the topic's random suffix, then a serial of round and index.
const serialSize = 16

// sendDialect reuses its commands and buffers, so that it allocates nothing per message.
type sendDialect struct {
	header rocketmq.SendHeader
	// serial is the end of UNIQ_KEY in the header's properties.
	serial []byte
	size   int
	frame  []byte

	command, response rocketmq.Command
	// sign and signCommit are nil without credentials. A signature needs the body before the header.
	sign, signCommit func(*rocketmq.Command)
	body             []byte

	// These belong to appendCommit, which runs beside request.
	commit    rocketmq.Command
	commitKey []byte // nil unless the messages are half messages
}

func newSendDialect(topic string, size int, workload RocketMQRequests) *sendDialect {
	key := strings.ToUpper(topic[len(topic)-16:]) + strings.Repeat("0", serialSize)
	properties := rocketmq.AppendProperty(rocketmq.AppendProperty(nil, "WAIT", "true"), property.ID, key)
	if workload.Delay > 0 {
		properties = rocketmq.AppendProperty(properties, property.DelayMillis, strconv.FormatInt(workload.Delay.Milliseconds(), 10))
	}
	var sysFlag int32
	var commitKey []byte
	if workload.Half {
		properties = rocketmq.AppendProperty(rocketmq.AppendProperty(properties, property.Half, "true"), property.ProducerGroup, clientName)
		sysFlag, commitKey = rocketmq.SysFlagPrepared, []byte(key)
	}
	value, _ := properties.Get(property.ID)
	return &sendDialect{
		commitKey: commitKey,
		header: rocketmq.SendHeader{
			ProducerGroup: []byte(clientName), Topic: []byte(topic),
			DefaultTopic: []byte(rocketmq.DefaultTopic), DefaultTopicQueues: 4, Properties: properties, SysFlag: sysFlag,
		},
		serial: value[len(value)-serialSize:],
		size:   size,
	}
}

func putSerial(digits []byte, round, index int) {
	serial := uint64(round)<<32 | uint64(index)
	for i := range digits {
		digits[i] = "0123456789ABCDEF"[serial>>(60-4*i)&15]
	}
}

func (d *sendDialect) request(r *round, slot int, f *flight) []byte {
	putSerial(d.serial, r.number, f.index)
	d.header.QueueID, d.header.BornTime = int32(f.index%r.Partitions), r.epoch.Add(f.sentAt).UnixMilli()
	c := &d.command
	c.Reset()
	c.Code, c.Language, c.Version, c.Opaque = rocketmq.RequestSendCompact, rocketmq.LanguageGo, rocketmq.Version, int32(slot)
	d.header.Encode(c)
	if d.sign != nil {
		d.body = slices.Grow(d.body[:0], d.size)[:d.size]
		r.payloads.fill(d.body, r.number, f.index)
		c.Body = d.body
		d.sign(c)
		d.frame = c.Append(d.frame[:0])
		return d.frame
	}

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

func (d *sendDialect) appendCommit(frame []byte, r *round, f *flight) ([]byte, error) {
	if d.commitKey == nil {
		return frame, nil
	}
	var stored rocketmq.SendResult
	if err := stored.Decode(&d.response); err != nil {
		return nil, err
	}
	_, physicalOffset, err := rocketmq.ParseOffsetID(string(stored.MessageIDs))
	if err != nil {
		return nil, err
	}
	putSerial(d.commitKey[len(d.commitKey)-serialSize:], r.number, f.index)
	c := &d.commit
	c.Reset()
	c.Code, c.Language, c.Version, c.Flag = rocketmq.RequestEndTransaction, rocketmq.LanguageGo, rocketmq.Version, rocketmq.FlagOneWay
	c.Add("producerGroup", clientName).AddBytes("topic", d.header.Topic).
		AddInt("commitLogOffset", physicalOffset).AddInt("tranStateTableOffset", stored.QueueOffset).
		AddInt("commitOrRollback", int64(rocketmq.SysFlagCommitted)).Add("fromTransactionCheck", "false").
		AddBytes("msgId", d.commitKey).AddBytes("transactionId", d.commitKey)
	if d.signCommit != nil {
		d.signCommit(c)
	}
	return c.Append(frame), nil
}

// refusal returns nil for a reply that reports plain success.
func refusal(reply *rocketmq.Command) error {
	if reply.Code == rocketmq.ReplyOK {
		return nil
	}
	return fmt.Errorf("refused with code %d: %s", reply.Code, reply.Remark)
}
