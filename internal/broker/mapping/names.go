package mapping

import "strings"

// FromRocketMQName returns the Kafka form of a topic or group name.
func FromRocketMQName(name string) string { return strings.ReplaceAll(name, "%", ".") }

// ToRocketMQName returns the RocketMQ form of a topic or group name.
func ToRocketMQName(name string) string { return strings.ReplaceAll(name, ".", "%") }
