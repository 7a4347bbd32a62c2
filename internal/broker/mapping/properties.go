package mapping

import "github.com/twinmq/twinmq/protocol/rocketmq"

// The properties that stand for parts of a record.
const (
	propertyTag       = "TAGS"
	propertyKeys      = "KEYS"
	PropertyID        = "UNIQ_KEY"
	propertyTombstone = "KAFKA_TOMBSTONE"
	// propertyKey holds a record key that KEYS cannot, in base64.
	propertyKey = "KAFKA_KEY"
	// propertyHeader and the header's index hold one that a property cannot: its name in base64, and
	// unless its value is null, a colon and the value in base64.
	propertyHeader = "KAFKA_HEADER_"
	// propertyOmitted counts the key and headers that did not fit.
	propertyOmitted = "KAFKA_OMITTED"
	// propertyValueOmitted is what the RocketMQ front end sets in place of a value too large for it.
	propertyValueOmitted = "KAFKA_VALUE_OMITTED"
)

// The system properties that the broker acts on or sets.
const (
	PropertyDelayLevel    = "DELAY"
	PropertyDelaySeconds  = "TIMER_DELAY_SEC"
	PropertyDelayMillis   = "TIMER_DELAY_MS"
	PropertyDeliverAt     = "TIMER_DELIVER_MS"
	PropertyHalf          = "TRAN_MSG"
	PropertyProducerGroup = "PGROUP"
	PropertyCheckImmunity = "CHECK_IMMUNITY_TIME_IN_SECONDS"
	PropertyOriginID      = "ORIGIN_MESSAGE_ID"
	propertyRetryTopic    = "RETRY_TOPIC"
)

// isSystemProperty reports whether RocketMQ's clients or brokers act on a property.
func isSystemProperty(name []byte) bool {
	switch string(name) {
	case propertyTag, propertyKeys, PropertyID,
		"WAIT", "DELAY", "RETRY_TOPIC", "REAL_TOPIC", "REAL_QID", "TRAN_MSG", "PGROUP", "MIN_OFFSET", "MAX_OFFSET",
		"BUYER_ID", "ORIGIN_MESSAGE_ID", "TRANSFER_FLAG", "CORRECTION_FLAG", "MQ2_FLAG", "RECONSUME_TIME",
		"MAX_RECONSUME_TIMES", "CONSUME_START_TIME", "MSG_REGION", "TRACE_ON", "TRACE_CONTEXT", "CLUSTER", "INSTANCE_ID",
		"DUP_INFO", "EXTEND_UNIQ_INFO", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME", "REDIRECT",
		"TRAN_PREPARED_QUEUE_OFFSET", "TRANSACTION_CHECK_TIMES", "CHECK_IMMUNITY_TIME_IN_SECONDS", "__transactionId__",
		"CORRELATION_ID", "REPLY_TO_CLIENT", "TTL", "ARRIVE_TIME", "PUSH_REPLY_TIME", "MSG_TYPE",
		"INNER_NUM", "INNER_BASE", "INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET",
		"TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS", "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES",
		"TIMER_OUT_MS", "TIMER_DEL_UNIQKEY", "TIMER_DELAY_LEVEL", "__STARTDELIVERTIME",
		"__SHARDINGKEY", "__BORNHOST", "BORN_TIMESTAMP", "DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID", "__CRC32#":
		return true
	}
	return false
}

// isReservedProperty reports whether a Kafka header must not become a property of its own name.
func isReservedProperty(name []byte) bool {
	switch string(name) {
	case propertyTombstone, propertyKey, propertyOmitted, propertyValueOmitted:
		return true
	}
	return isSystemProperty(name) || len(name) >= len(propertyHeader) && string(name[:len(propertyHeader)]) == propertyHeader
}

// acts reports whether a system property may ask the broker to hold its message back.
func acts(name []byte) bool {
	switch string(name) {
	case PropertyDelayLevel, PropertyDelaySeconds, PropertyDelayMillis, PropertyDeliverAt, PropertyHalf:
		return true
	}
	return false
}

// IsRetry reports whether properties name the topic that their message is retried for.
func IsRetry(properties rocketmq.Properties) bool {
	_, found := properties.Get(propertyRetryTopic)
	return found
}
