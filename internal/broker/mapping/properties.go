package mapping

// The properties that stand for parts of a record.
const (
	propertyTag       = "TAGS"
	propertyKeys      = "KEYS"
	propertyID        = "UNIQ_KEY"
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

// isSystemProperty reports whether RocketMQ's clients or brokers act on a property.
func isSystemProperty(name []byte) bool {
	switch string(name) {
	case propertyTag, propertyKeys, propertyID,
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

// defers reports whether a system property asks the broker to hold its message back.
func defers(name, value []byte) bool {
	switch string(name) {
	case "DELAY":
		return string(value) != "0"
	case "TRAN_MSG":
		return isNamed(value, "true")
	case "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS":
		return true
	}
	return false
}
