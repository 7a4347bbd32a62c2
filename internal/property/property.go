// Package property names the system properties of RocketMQ's messages, and holds what the broker and its front ends know about them.
// The SDK imports it, so it must import no server code. A message is stored with the same properties whether it came over remoting or gRPC.
package property

import (
	"bytes"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// What a producer says about a message.
const (
	ID           = "UNIQ_KEY"
	Tag          = "TAGS"
	Keys         = "KEYS" // joined by spaces
	MessageGroup = "__SHARDINGKEY"
	BornHost     = "__BORNHOST"
	TraceContext = "TRACE_CONTEXT"
	ReplyTo      = "REPLY_TO_CLIENT"
	Correlation  = "CORRELATION_ID"
	TimeToLive   = "TTL" // of a request
)

// What holds a message back.
const (
	DelayLevel    = "DELAY"
	DelaySeconds  = "TIMER_DELAY_SEC"
	DelayMillis   = "TIMER_DELAY_MS"
	DeliverAt     = "TIMER_DELIVER_MS"
	Half          = "TRAN_MSG"
	ProducerGroup = "PGROUP" // of a half message
	CheckAfter    = "CHECK_IMMUNITY_TIME_IN_SECONDS"
)

// What a broker adds.
const (
	Cluster     = "CLUSTER" // a consumer needs it to build a reply
	Region      = "MSG_REGION"
	TraceOn     = "TRACE_ON"
	OriginTopic = "RETRY_TOPIC"       // of a retry or a dead letter
	OriginID    = "ORIGIN_MESSAGE_ID" // of the message that a retry or a dead letter is a copy of
	PushTime    = "PUSH_REPLY_TIME"
	RealTopic   = "REAL_TOPIC" // of a message that waits in one of RocketMQ's system topics
)

// What stands for a Kafka record's value that no body can.
const (
	Tombstone    = "KAFKA_TOMBSTONE"
	ValueOmitted = "KAFKA_VALUE_OMITTED" // holds the size of a value that is too large for a frame
)

// Defers reports whether a property can keep its message from being delivered at once.
func Defers(name []byte) bool {
	switch string(name) {
	case DelayLevel, DelaySeconds, DelayMillis, DeliverAt, Half:
		return true
	}
	return false
}

// IsHalf reports whether a message was sent as a half message. It keeps the property after its commit.
func IsHalf(properties rocketmq.Properties) bool {
	value, _ := properties.Get(Half)
	return bytes.EqualFold(value, []byte("true"))
}
