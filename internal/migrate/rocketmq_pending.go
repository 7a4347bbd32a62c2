package migrate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// RocketMQ keeps what it holds back in system queues: one for each delay level, one for timers, one for half
// messages and one that lists those which have had their verdict. A census reads on in each, and asks how far
// the broker has got before it does. So it may count a message that has just arrived, and misses none.

const (
	levelTopic   = "SCHEDULE_TOPIC_XXXX"
	timerTopic   = "rmq_sys_wheel_timer"
	halfTopic    = "RMQ_SYS_TRANS_HALF_TOPIC"
	verdictTopic = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	checkerGroup = "CID_RMQ_SYS_TRANS"

	requestLevelOffsets    rocketmq.Code = 45
	requestTimerCheckpoint rocketmq.Code = 60

	// maxCounted bounds the memory of one system queue's count, at about 100 MB.
	maxCounted = 1_000_000
)

type census struct {
	// turn guards brokers.
	turn    chan struct{}
	brokers map[string]*brokerCensus
}

type brokerCensus struct {
	source *rocketMQSource
	host   address
	// tails is by system queue.
	tails map[address]*tail
	// lastSent is by topic.
	lastSent map[string]time.Time
}

// tail is what one system queue still holds.
type tail struct {
	next int64
	held map[uint64]heldMessage
}

type heldMessage struct {
	topic, group unique.Handle[string]
	// mark is what passes when the message is no longer held: its offset, or a timer's due time.
	mark int64
	// id is the same for the copies of a half message that its checks make.
	id uint64
}

var idSeed = maphash.MakeSeed()

func (r *rocketMQSource) pending(ctx context.Context, queues []address) map[string]heldBack {
	counts, topicsOn := map[string]heldBack{}, map[string][]string{}
	for _, at := range queues {
		if names := topicsOn[at.Broker]; len(names) == 0 || names[len(names)-1] != at.topic {
			topicsOn[at.Broker] = append(names, at.topic)
		}
	}
	hasTurn := false
	select {
	case r.census.turn <- struct{}{}:
		defer func() { <-r.census.turn }()
		hasTurn = true
	case <-ctx.Done():
	}
	for _, host := range eachBroker(queues) {
		err := ctx.Err()
		if hasTurn {
			if r.census.brokers[host.Broker] == nil {
				r.census.brokers[host.Broker] = &brokerCensus{source: r, tails: map[address]*tail{}, lastSent: map[string]time.Time{}}
			}
			each := r.census.brokers[host.Broker]
			each.host = host
			err = each.update(ctx)
			each.addTo(counts)
		}
		if ctx.Err() != nil {
			err = errors.New("they are still being counted")
		}
		for index := 0; err != nil && index < len(topicsOn[host.Broker]); index++ {
			count := counts[topicsOn[host.Broker][index]]
			count.Uncounted = err.Error()
			counts[topicsOn[host.Broker][index]] = count
		}
	}
	return counts
}

func (c *brokerCensus) queue(topic string, id int32) address {
	return address{topic, broker.Place{Broker: c.host.Broker, Queue: id}}
}

// update takes half messages first, since one may become a timer.
func (c *brokerCensus) update(ctx context.Context) error {
	var levels struct {
		Offsets map[int32]int64 `json:"offsetTable"`
	}
	config := cmp.Or(c.source.broker(c.host.Broker), &sourceBroker{}).config
	if config[rocketmqwire.ClusterIDSetting] != "" {
		return fmt.Errorf("%s is a TwinMQ, where twinmq timer list and half list show them", c.host.Broker)
	} else if config["messageDelayLevel"] == "" {
		return fmt.Errorf("%s does not show its configuration", c.host.Broker)
	}
	if err := c.updateHalves(ctx); err != nil {
		return err
	}
	if _, err := c.source.fetch(ctx, c.host, rocketmq.NewRequest(requestLevelOffsets), &levels); err != nil {
		return err
	}
	for id := range int32(len(strings.Fields(config["messageDelayLevel"]))) {
		delivered := levels.Offsets[id+1]
		if err := c.read(ctx, c.queue(levelTopic, id), delivered, delivered, c.holdByOffset); err != nil {
			return err
		}
	}
	if config["timerWheelEnable"] != "true" {
		return nil
	}
	reply, err := c.source.fetch(ctx, c.host, rocketmq.NewRequest(requestTimerCheckpoint), nil)
	if err != nil {
		return err
	} else if len(reply.Body) < 8 {
		return fmt.Errorf("%s has no checkpoint of its timers", c.host.Broker)
	}
	return c.read(ctx, c.queue(timerTopic, 0), 0, int64(binary.BigEndian.Uint64(reply.Body)), c.holdTimer)
}

func (c *brokerCensus) updateHalves(ctx context.Context) error {
	var checked [2]int64
	for index, topic := range []string{halfTopic, verdictTopic} {
		at := c.queue(topic, 0)
		request := queueRequest(rocketmq.RequestGetOffset, at).Add("consumerGroup", checkerGroup)
		var err error
		if checked[index], err = c.source.fetchOffset(ctx, c.host, request); err != nil && !remote.HasCode(err, rocketmq.ReplyNotFound) {
			return err
		}
	}
	// Verdicts up to here are on half messages that the next read covers.
	verdictsEnd, err := c.source.fetchOffset(ctx, c.host, queueRequest(rocketmq.RequestMaxOffset, c.queue(verdictTopic, 0)))
	if err == nil {
		err = c.read(ctx, c.queue(halfTopic, 0), checked[0], checked[0], c.holdByOffset)
	}
	if err != nil {
		return err
	}
	halves := c.tails[c.queue(halfTopic, 0)]
	return c.read(ctx, c.queue(verdictTopic, 0), checked[1], 0, func(_ *tail, message *rocketmq.Message, _ int64) bool {
		for text := range strings.SplitSeq(string(message.Body), ",") {
			if offset, err := strconv.ParseUint(text, 10, 63); err == nil && message.QueueOffset < verdictsEnd {
				delete(halves.held, offset)
			}
		}
		return message.QueueOffset < verdictsEnd
	})
}

// read goes on in a system queue, the first time from an offset, until take returns false. What has a mark
// below passed is no longer held.
func (c *brokerCensus) read(ctx context.Context, at address, first, passed int64, take func(*tail, *rocketmq.Message, int64) bool) error {
	if c.tails[at] == nil {
		c.tails[at] = &tail{next: first, held: map[uint64]heldMessage{}}
	}
	t := c.tails[at]
	maps.DeleteFunc(t.held, func(_ uint64, held heldMessage) bool { return held.mark < passed })
	for end := int64(math.MaxInt64); t.next < end; {
		if len(t.held) >= maxCounted {
			return fmt.Errorf("%s holds more than %d in one queue", c.host.Broker, maxCounted)
		}
		page, err := c.source.pull(ctx, at, t.next, 0, readBytes)
		switch {
		case errors.Is(err, errMoved) && (t.next < page.MinOffset || t.next > page.MaxOffset):
			t.next = min(max(t.next, page.MinOffset), page.MaxOffset)
			continue
		case errors.Is(err, remote.ErrNoTopic): // RocketMQ 4 makes these at their first use
			return nil
		case err != nil:
			return fmt.Errorf("%s of %s: %w", at.topic, at.Broker, err)
		case page.NextOffset == t.next:
			return nil
		}
		for index := range page.messages {
			if t.next = page.messages[index].QueueOffset; !take(t, &page.messages[index], passed) {
				return nil
			}
		}
		t.next, end = page.NextOffset, min(end, page.MaxOffset)
	}
	return nil
}

// heldOf also notes a message that its producer has sent, and that is no copy of the broker's.
func (c *brokerCensus) heldOf(message *rocketmq.Message) heldMessage {
	var topic, group string
	held, isCopy := heldMessage{mark: message.QueueOffset, id: uint64(message.PhysicalOffset)}, false
	for name, value := range message.Properties.All() {
		switch string(name) {
		case property.RealTopic:
			topic = broker.FromRocketMQName(string(value))
		case property.ProducerGroup:
			group = string(value)
		case property.ID:
			held.id = maphash.Bytes(idSeed, value)
		case "TRANSACTION_CHECK_TIMES", "TRAN_PREPARED_QUEUE_OFFSET", "TIMER_ROLL_TIMES":
			isCopy = true
		}
	}
	if stored := time.UnixMilli(message.StoreTime); !isCopy && stored.After(c.lastSent[topic]) {
		c.lastSent[topic] = stored
	}
	held.topic, held.group = unique.Make(topic), unique.Make(group)
	return held
}

func (c *brokerCensus) holdByOffset(t *tail, message *rocketmq.Message, passed int64) bool {
	if held := c.heldOf(message); held.mark >= passed {
		t.held[uint64(held.mark)] = held
	}
	return true
}

// holdTimer goes by id and due time, which a timer keeps when the broker moves it on, and its recall names.
func (c *brokerCensus) holdTimer(t *tail, message *rocketmq.Message, passed int64) bool {
	held := c.heldOf(message)
	due, _ := message.Properties.Get("TIMER_OUT_MS")
	held.mark, _ = strconv.ParseInt(string(due), 10, 64)
	if recalled, isRecall := message.Properties.Get("TIMER_DEL_UNIQKEY"); isRecall {
		delete(t.held, maphash.Bytes(idSeed, recalled[bytes.LastIndexByte(recalled, '+')+1:])+uint64(held.mark))
	} else if held.mark >= passed {
		t.held[held.id+uint64(held.mark)] = held
	}
	return true
}

func (c *brokerCensus) addTo(counts map[string]heldBack) {
	seen := map[uint64]bool{}
	for at, t := range c.tails {
		for _, held := range t.held {
			count := counts[held.topic.Value()]
			if at.topic != halfTopic {
				count.Timers++
			} else if !seen[held.id] {
				if seen[held.id], count.Halves = true, count.Halves+1; !slices.Contains(count.producerGroups, held.group.Value()) {
					count.producerGroups = append(count.producerGroups, held.group.Value())
				}
			}
			counts[held.topic.Value()] = count
		}
	}
	for topic, sent := range c.lastSent {
		if count := counts[topic]; sent.After(count.lastSent) {
			count.lastSent = sent
			counts[topic] = count
		}
	}
}
