package sdk

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twinmq/twinmq/internal/compression"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// Message is what producers send and consumers receive. All its text is UTF-8 without the bytes 0x01
// and 0x02, and holds about 32,000 bytes together.
type Message struct {
	// Topic is in RocketMQ's form: Kafka's "orders.v1" is "orders%v1".
	Topic string
	// Key keeps order: messages with the same key go to the same queue. It is RocketMQ's KEYS, so each
	// of its space-separated words finds the message in a look-up. Kafka consumers see it as the key.
	Key string
	// Tag is what [Subscription.Tags] filters by.
	Tag string
	// Body must not be empty. Brokers take up to 4 MiB by default.
	Body []byte
	// Properties are the application's, and what SQL92 filters see. A value must not be empty, and a
	// name must not be one of RocketMQ's own, such as TAGS.
	Properties map[string]string
	// ID identifies the message through all its retries. If it is empty, sending draws one.
	ID string

	// At most one of these three holds the message back. They are zero in a received message.
	Delay     time.Duration
	DeliverAt time.Time
	// DelayLevel picks one of the broker's fixed delays, from 1.
	DelayLevel int

	// requester is set in a received request.
	requester *requester
}

// requester is where the reply to a request goes.
type requester struct{ cluster, clientID, correlationID, timeToLive string }

// MessageQueue names one queue of a topic. Kafka clients see it as a partition.
type MessageQueue struct {
	Topic      string
	BrokerName string
	QueueID    int
}

func queueOf(queue rocketmq.MessageQueue) MessageQueue {
	return MessageQueue{Topic: queue.Topic, BrokerName: queue.BrokerName, QueueID: int(queue.QueueID)}
}

const (
	retryTopicPrefix = "%RETRY%"
	// maxInflatedSize bounds what a compressed body can make a consumer allocate.
	maxInflatedSize = 256 << 20
)

// messageOf returns a served message as its producer gave it: inflated, without system properties, and
// under its first topic if it is a retry. A plain body is not copied. If the body does not inflate, the
// message comes with the error and the body as stored.
func messageOf(stored *rocketmq.Message) (Message, error) {
	message, from := Message{Topic: stored.Topic}, requester{}
	for pair := range strings.SplitSeq(string(stored.Properties), "\x02") {
		name, value, whole := strings.Cut(pair, "\x01")
		switch name {
		case property.Tag:
			message.Tag = value
		case property.Keys:
			message.Key = value
		case property.ID:
			message.ID = value
		case property.OriginTopic:
			if strings.HasPrefix(stored.Topic, retryTopicPrefix) {
				message.Topic = value
			}
		case property.Cluster:
			from.cluster = value
		case property.ReplyTo:
			from.clientID = value
		case property.Correlation:
			from.correlationID = value
		case property.TimeToLive:
			from.timeToLive = value
		default:
			if whole && !rocketmq.IsSystemProperty(name) {
				if message.Properties == nil {
					message.Properties = map[string]string{}
				}
				message.Properties[name] = value
			}
		}
	}
	if from.clientID != "" {
		message.requester = new(from)
	}
	if message.ID == "" {
		message.ID = string(rocketmq.AppendOffsetID(make([]byte, 0, 56), stored.StoreHost, stored.PhysicalOffset))
	}
	var err error
	if message.Body, err = compression.PlainBody(stored.SysFlag, stored.Body, maxInflatedSize); err != nil {
		message.Body = stored.Body
	}
	return message, err
}

func checkText(text string) error {
	if strings.IndexByte(text, 0x01) >= 0 || strings.IndexByte(text, 0x02) >= 0 || !utf8.ValidString(text) {
		return errors.New("is not UTF-8 without the bytes 0x01 and 0x02")
	}
	return nil
}

// checkName checks the name of a topic or group; kind says which. Brokers set the limits on length.
func checkName(kind, name string) error {
	if name == "" {
		return fmt.Errorf("the %s is empty", kind)
	}
	for _, character := range name {
		switch {
		case 'a' <= character && character <= 'z', 'A' <= character && character <= 'Z', '0' <= character && character <= '9':
		case character == '%', character == '|', character == '_', character == '-':
		case character == '.':
			return fmt.Errorf("the %s %q has a dot; in RocketMQ's form it is %q", kind, name, strings.ReplaceAll(name, ".", "%"))
		default:
			return fmt.Errorf("the %s %q has %q, and may have only letters, digits and %%|_-", kind, name, character)
		}
	}
	return nil
}
