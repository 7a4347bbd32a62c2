package mapping

import (
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// The properties that stand for parts of a record, beside those of package property.
const (
	// propertyKey holds a record key that KEYS cannot, in base64.
	propertyKey = "KAFKA_KEY"
	// propertyHeader and the header's index hold one that a property cannot: its name in base64, and
	// unless its value is null, a colon and the value in base64.
	propertyHeader = "KAFKA_HEADER_"
	// propertyOmitted counts the key and headers that did not fit.
	propertyOmitted = "KAFKA_OMITTED"
)

// isReservedProperty reports whether a Kafka header must not become a property of its own name.
func isReservedProperty(name []byte) bool {
	switch string(name) {
	case property.Tombstone, propertyKey, propertyOmitted, property.ValueOmitted:
		return true
	}
	return rocketmq.IsSystemProperty(name) || len(name) >= len(propertyHeader) && string(name[:len(propertyHeader)]) == propertyHeader
}

// IsRetry reports whether properties name the topic that their message is retried for.
func IsRetry(properties rocketmq.Properties) bool {
	_, found := properties.Get(property.OriginTopic)
	return found
}
