package remoting

import (
	"fmt"
	"strings"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

const (
	retryPrefix = "%RETRY%"
	// maxGroupSize leaves room for the group's retry topic.
	maxGroupSize = 255 - len(retryPrefix)
)

// reservedTopics are stock's own. Clients cannot create, delete or send to them there either.
var reservedTopics = map[string]bool{
	rocketmq.DefaultTopic: true, "SCHEDULE_TOPIC_XXXX": true, "RMQ_SYS_TRANS_HALF_TOPIC": true,
	"RMQ_SYS_TRANS_OP_HALF_TOPIC": true, "TRANS_CHECK_MAX_TIME_TOPIC": true,
}

// checkCharacters comes before a name is translated, or "a.b" would pass as an alias of "a%b".
func checkCharacters(kind, name string) error {
	if name == "" {
		return fmt.Errorf("%w: the %s is empty", broker.ErrInvalidName, kind)
	}
	for _, r := range name {
		if (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("%|_-", r) {
			return fmt.Errorf("%w: the %s %.255q holds %q; RocketMQ allows letters, digits and %%|_-",
				broker.ErrInvalidName, kind, name, r)
		}
	}
	return nil
}

// topicName returns the broker's name for a topic that a client named.
func topicName(name string) (string, error) {
	if err := checkCharacters("topic", name); err != nil {
		return "", err
	}
	name = broker.FromRocketMQName(name)
	return name, broker.CheckRocketMQName(name)
}

// writableTopicName is topicName for requests that change a topic or its messages.
func writableTopicName(name string) (string, error) {
	if reservedTopics[name] {
		return "", rocketmqwire.Refuse(rocketmq.ReplyNoPermission, "the topic %s is reserved for the broker", name)
	}
	return topicName(name)
}

// groupName returns the broker's name for a consumer group that a client named.
func groupName(name string) (string, error) {
	if len(name) > maxGroupSize {
		return "", fmt.Errorf("%w: the group has %d characters; the limit is %d", broker.ErrInvalidName, len(name), maxGroupSize)
	}
	return broker.FromRocketMQName(name), checkCharacters("group", name)
}

func (s *Server) findTopic(name string) (*broker.Topic, error) {
	brokerName, err := topicName(name)
	if err != nil {
		return nil, err
	}
	if topic := s.broker.Topic(brokerName); topic != nil {
		return topic, nil
	}
	return nil, rocketmqwire.Refuse(rocketmq.ReplyNoTopic, "the topic %s does not exist on this broker", name)
}

func (s *Server) findQueue(name string, id int32) (*broker.Queue, error) {
	topic, err := s.findTopic(name)
	if err != nil {
		return nil, err
	}
	return topic.Queue(int(id))
}

// namedQueue returns the queue in a request's fields topic and queueId. Read its other fields first:
// their faults are reported too.
func (s *Server) namedQueue(fields *rocketmq.FieldReader) (*broker.Queue, error) {
	topic, id := fields.Text("topic"), fields.Int32("queueId")
	if err := fields.Err(); err != nil {
		return nil, err
	}
	return s.findQueue(topic, id)
}
