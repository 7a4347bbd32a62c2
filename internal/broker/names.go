package broker

import (
	"fmt"
	"strings"

	"github.com/twinmq/twinmq/internal/broker/mapping"
)

const (
	maxKafkaNameLength    = 249
	maxRocketMQNameLength = 127
	// A retry or dead-letter topic is a prefix and a group's name, so it may be longer.
	maxRocketMQInternalNameLength = 255
	maxGroupNameLength            = 32767
)

// The topics that the broker makes when it needs them.
const (
	// A group's name follows each prefix.
	RetryPrefix      = ".RETRY."
	DeadLetterPrefix = ".DLQ."
	CheckPrefix      = ".CHECK."
	// ParkedTopic gets a copy of each half message that has had its last check.
	ParkedTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
)

// FromRocketMQName returns the Kafka form of a topic or group name.
func FromRocketMQName(name string) string { return mapping.FromRocketMQName(name) }

// ToRocketMQName returns the RocketMQ form of a topic or group name.
func ToRocketMQName(name string) string { return mapping.ToRocketMQName(name) }

func isInternal(topic string) bool {
	return strings.HasPrefix(topic, RetryPrefix) || strings.HasPrefix(topic, DeadLetterPrefix) || strings.HasPrefix(topic, CheckPrefix)
}

// IsGroupTopic reports whether a name is that of some group's retry, dead-letter or check topic.
func IsGroupTopic(topic string) bool {
	return isInternal(topic) && topic != RetryPrefix && topic != DeadLetterPrefix && topic != CheckPrefix
}

// CheckKafkaName reports why a topic does not exist on the Kafka wire, if it does not.
func CheckKafkaName(topic string) error {
	if topic == "." || topic == ".." {
		return fmt.Errorf("%w: a topic cannot be named %q", ErrInvalidName, topic)
	}
	return checkName(topic, maxKafkaNameLength, "._-", func(name string) string { return name })
}

// CheckRocketMQName reports why a topic does not exist on the RocketMQ wire, if it does not.
func CheckRocketMQName(topic string) error {
	limit := maxRocketMQNameLength
	if isInternal(topic) {
		limit = maxRocketMQInternalNameLength
	}
	return checkName(topic, limit, ".|_-", ToRocketMQName)
}

// checkName words its error in the client's own form of the name.
func checkName(topic string, limit int, signs string, shown func(string) string) error {
	if topic == "" || len(topic) > limit {
		return fmt.Errorf("%w: a topic's name has 1 to %d characters, not %d", ErrInvalidName, limit, len(topic))
	}
	for _, character := range topic {
		plain := 'a' <= character && character <= 'z' || 'A' <= character && character <= 'Z' || '0' <= character && character <= '9'
		if !plain && !strings.ContainsRune(signs, character) {
			return fmt.Errorf("%w: topic %q holds %q; only ASCII letters, digits and %q are allowed",
				ErrInvalidName, shown(topic), character, shown(signs))
		}
	}
	return nil
}

// checkTopicName passes a name that at least one wire can use.
func checkTopicName(topic string) error {
	if CheckRocketMQName(topic) == nil {
		return nil
	}
	return CheckKafkaName(topic)
}

func checkGroupName(group string) error {
	if len(group) > maxGroupNameLength {
		return fmt.Errorf("%w: a group's name has at most %d bytes, not %d", ErrInvalidName, maxGroupNameLength, len(group))
	}
	return nil
}
