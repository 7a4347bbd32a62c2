package sdk

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	// A retry in place waits twice as long as the one before, from the first pause to the last.
	firstRetryPause = 100 * time.Millisecond
	lastRetryPause  = 30 * time.Second
)

// RetryAfter returns an error for a handler to return, with which the retry comes after that delay and
// not after the usual back-off. It counts towards MaxRetries. The cause may be nil.
func RetryAfter(delay time.Duration, cause error) error {
	return &handlerWish{cause: cmp.Or(cause, errors.New("a retry was asked for")), delay: min(max(delay, time.Millisecond), forEver)}
}

// DeadLetter returns an error for a handler to return, with which the message becomes a dead letter
// without further retries. The cause may be nil.
func DeadLetter(cause error) error {
	return &handlerWish{cause: cmp.Or(cause, errors.New("a dead letter was asked for")), dead: true}
}

// handlerWish is a failure that says what is to become of its message.
type handlerWish struct {
	cause error
	delay time.Duration // 0 leaves it to the back-off
	dead  bool
}

func (w *handlerWish) Error() string { return w.cause.Error() }

func (w *handlerWish) Unwrap() error { return w.cause }

func wishOf(err error) handlerWish {
	if wish, found := errors.AsType[*handlerWish](err); found {
		return *wish
	}
	return handlerWish{}
}

// retryInPlace reports whether the messages were handled or given up before the feed stopped.
// err is the outcome of the first call.
func (j *job) retryInPlace(messages []rocketmq.Message, err error) bool {
	f := j.feed
	limit, limited := j.consumer.retryLimit()
	for retries, pause := 0, firstRetryPause; ; retries, pause = retries+1, min(2*pause, lastRetryPause) {
		if err == nil {
			return true
		}
		wish := wishOf(err)
		if wish.dead || (limited && retries >= limit) {
			return j.handBack(messages, DeadLetter(err))
		}
		logFailure(f.logger, err, "a handler failed, and is retried in place", "offset", messages[0].QueueOffset, "retries", retries)
		if remote.Sleep(j.ctx, cmp.Or(wish.delay, pause)) != nil {
			return false
		}
		f.mu.Lock()
		trusted := f.trustsLock()
		f.mu.Unlock()
		if !trusted || j.ctx.Err() != nil {
			return false
		}
		deliveries := make([]Delivery, len(messages)) // the handler may have kept or changed the last
		for index := range messages {
			_ = deliveries[index].fill(f.queue, &messages[index]) // they have inflated before
			deliveries[index].Retries += retries + 1
		}
		err = j.callAside(deliveries)
	}
}

// handBack reports whether the broker has taken over all the failed messages. Until it has, they stay
// unfinished. A handler that was told to give up has not failed, and uses up no retry.
func (j *job) handBack(messages []rocketmq.Message, cause error) bool {
	f, wish := j.feed, wishOf(cause)
	if j.handlerCtx.Err() != nil {
		return false
	}
	if f.settings.Broadcast {
		f.logger.Error("a broadcast consumer drops what it could not handle", "offset", messages[0].QueueOffset, "count", len(messages), "error", cause)
		return true
	}
	logFailure(f.logger, cause, "a consumer hands back what it could not handle",
		"offset", messages[0].QueueOffset, "count", len(messages), "retries", messages[0].ReconsumeTimes)
	for index := range messages {
		if err := f.persist(j.ctx, f.logger, "handing back a message", func() error { return j.handBackOne(&messages[index], wish) }); err != nil {
			if j.ctx.Err() == nil {
				f.share.fail(err)
			}
			return false
		}
	}
	return true
}

// handBackOne has two ways, and tries the other if the better one fails. Naming the stored message is
// cheap, but knows only the broker's delays and needs the message to be there still. A copy needs neither.
func (j *job) handBackOne(message *rocketmq.Message, wish handlerWish) error {
	if limit, limited := j.consumer.retryLimit(); limited && int(message.ReconsumeTimes) >= limit {
		wish = handlerWish{dead: true}
	}
	ways := []*rocketmq.Command{j.sendBackRequest(message, wish), j.copyRequest(message, wish)}
	if _, omitted := message.Properties.Get(property.ValueOmitted); wish.delay > 0 && !omitted {
		slices.Reverse(ways)
	}
	var errs []error
	for _, request := range ways {
		reply, err := j.feed.call(j.handlerCtx, request)
		if err == nil || (reply != nil && rocketmq.ReplyFlushTimeout <= reply.Code && reply.Code <= rocketmq.ReplySlaveTimeout) {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (j *job) sendBackRequest(message *rocketmq.Message, wish handlerWish) *rocketmq.Command {
	id, _ := message.Properties.Get(property.ID)
	request := rocketmq.NewRequest(rocketmq.RequestSendBack).Add("group", j.feed.group).AddInt("offset", message.PhysicalOffset).
		AddBytes("originMsgId", id).Add("originTopic", message.Topic).Add("unitMode", "false")
	if limit, limited := j.consumer.retryLimit(); limited {
		request.AddInt("maxReconsumeTimes", int64(limit))
	}
	if wish.dead {
		return request.AddInt("delayLevel", -1)
	}
	return request.AddInt("delayLevel", 0)
}

// copyRequest sends to the retry topic, from where the broker diverts what is past its limit.
func (j *job) copyRequest(message *rocketmq.Message, wish handlerWish) *rocketmq.Command {
	limit, limited := j.consumer.retryLimit()
	if wish.dead {
		limit, limited = 0, true
	}
	header := rocketmq.SendHeader{
		ProducerGroup: []byte("CLIENT_INNER_PRODUCER"), Topic: []byte(retryTopicPrefix + j.feed.group),
		DefaultTopic: []byte(rocketmq.DefaultTopic), DefaultTopicQueues: 1, QueueID: -1,
		SysFlag: message.SysFlag & (rocketmq.SysFlagCompressed | rocketmq.SysFlagCodecMask), Flag: message.Flag,
		BornTime: message.BornTime, Properties: copyProperties(message, j.feed.share.consumer == nil, wish),
		ReconsumeTimes: min(message.ReconsumeTimes, math.MaxInt32-1) + 1, MaxReconsumeTimes: int32(limit), LimitsRetries: limited,
	}
	request := rocketmq.NewRequest(rocketmq.RequestSendCompact)
	header.Encode(request)
	request.Body = message.Body
	return request
}

// copyProperties leaves out what deferred the original, which would hide the copy again.
func copyProperties(message *rocketmq.Message, isRetry bool, wish handlerWish) (properties rocketmq.Properties) {
	for name, value := range message.Properties.All() {
		switch text := string(name); text {
		case property.DelayLevel, property.Half, property.RealTopic, "REAL_QID", "__STARTDELIVERTIME", "__CRC32#", "MIN_OFFSET", "MAX_OFFSET":
		default:
			if timer := strings.HasPrefix(text, "TIMER_") && rocketmq.IsSystemProperty(text); !timer && (isRetry || text != property.OriginTopic) {
				properties = rocketmq.AppendProperty(properties, name, value)
			}
		}
	}
	offsetID := rocketmq.AppendOffsetID(nil, message.StoreHost, message.PhysicalOffset)
	for _, fallback := range [...][2]string{{property.OriginTopic, message.Topic}, {property.OriginID, string(offsetID)}, {property.ID, string(offsetID)}} {
		if _, found := properties.Get(fallback[0]); !found {
			properties = rocketmq.AppendProperty(properties, fallback[0], fallback[1])
		}
	}
	switch {
	case wish.dead:
		return properties
	case wish.delay > 0:
		return rocketmq.AppendProperty(properties, property.DelayMillis, strconv.FormatInt((wish.delay+time.Millisecond-1).Milliseconds(), 10))
	}
	return rocketmq.AppendProperty(properties, property.DelayLevel, strconv.Itoa(3+int(min(message.ReconsumeTimes, 100))))
}
