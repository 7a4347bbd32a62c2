package remoting

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// A group's settings (200, 201, 207 and 352), which RocketMQ calls its subscription group.

// groupConfig is the wire's form of broker.GroupSettings.
type groupConfig struct {
	Name        string      `json:"groupName"`
	Enabled     bool        `json:"consumeEnable"`
	Broadcast   bool        `json:"consumeBroadcastEnable"`
	RetryQueues int         `json:"retryQueueNums"`
	MaxRetries  int         `json:"retryMaxTimes"`
	RetryPolicy retryPolicy `json:"groupRetryPolicy"`

	// FromMin has no effect in stock either, and both values are defaults: Java's, and mqadmin's.
	FromMin bool `json:"consumeFromMinEnable"`
	// The rest would have no effect, and must keep their defaults.
	Ordered        bool              `json:"consumeMessageOrderly"`
	BrokerID       int64             `json:"brokerId"`
	SlowBrokerID   int64             `json:"whichBrokerWhenConsumeSlowly"`
	Notify         bool              `json:"notifyConsumerIdsChangedEnable"`
	SysFlag        int               `json:"groupSysFlag"`
	TimeoutMinutes int               `json:"consumeTimeoutMinute"`
	Attributes     map[string]string `json:"attributes"`
	Subscriptions  []any             `json:"subscriptionDataSet,omitempty"`
}

type retryPolicy struct {
	Type        string             `json:"type"`
	Customized  *customizedPolicy  `json:"customizedRetryPolicy,omitempty"`
	Exponential *exponentialPolicy `json:"exponentialRetryPolicy,omitempty"`
}

type customizedPolicy struct {
	Next []int64 `json:"next"`
}

type exponentialPolicy struct {
	Initial    int64 `json:"initial"`
	Max        int64 `json:"max"`
	Multiplier int64 `json:"multiplier"`
}

// stockPolicy is what Java fills an empty customized policy with. It stands for the usual back-off.
var stockPolicy = []int64{
	1e3, 5e3, 10e3, 30e3, 60e3, 120e3, 180e3, 240e3, 300e3, 360e3, 420e3, 480e3, 540e3, 600e3, 1200e3, 1800e3, 3600e3, 7200e3,
}

func configOfGroup(name string, settings broker.GroupSettings) groupConfig {
	config := groupConfig{
		Name: name, Enabled: !settings.Disabled, Broadcast: !settings.BroadcastDisabled,
		RetryQueues: settings.RetryQueues, MaxRetries: settings.MaxRetries, RetryPolicy: retryPolicy{Type: "CUSTOMIZED"},
		FromMin: true, SlowBrokerID: 1, Notify: true, TimeoutMinutes: 15, Attributes: map[string]string{},
	}
	if len(settings.Backoff) > 0 {
		config.RetryPolicy.Customized = &customizedPolicy{Next: settings.Backoff}
	}
	return config
}

func (c *groupConfig) settings() (broker.GroupSettings, error) {
	usual := configOfGroup("", broker.DefaultGroupSettings())
	for _, field := range []struct {
		name    string
		differs bool
	}{
		{"consumeMessageOrderly", c.Ordered != usual.Ordered},
		{"brokerId", c.BrokerID != usual.BrokerID},
		{"whichBrokerWhenConsumeSlowly", c.SlowBrokerID != usual.SlowBrokerID},
		{"notifyConsumerIdsChangedEnable", c.Notify != usual.Notify},
		{"groupSysFlag", c.SysFlag != usual.SysFlag},
		{"consumeTimeoutMinute", c.TimeoutMinutes != usual.TimeoutMinutes},
		{"attributes", len(c.Attributes) > 0},
		{"subscriptionDataSet", len(c.Subscriptions) > 0},
	} {
		if field.differs {
			return broker.GroupSettings{}, rocketmqwire.Refuse(rocketmq.ReplyBadParameter,
				"%s would have no effect on TwinMQ; leave it at its default", field.name)
		}
	}
	backoff, err := c.RetryPolicy.backoff()
	return broker.GroupSettings{
		MaxRetries: c.MaxRetries, RetryQueues: c.RetryQueues, Disabled: !c.Enabled, BroadcastDisabled: !c.Broadcast, Backoff: backoff,
	}, err
}

func (p *retryPolicy) backoff() ([]int64, error) {
	switch {
	case p.Type == "EXPONENTIAL" && p.Exponential == nil:
		return (&exponentialPolicy{Initial: 5e3, Max: 7200e3, Multiplier: 2}).backoff()
	case p.Type == "EXPONENTIAL":
		return p.Exponential.backoff()
	case p.Type != "CUSTOMIZED":
		return nil, rocketmqwire.Refuse(rocketmq.ReplyBadParameter, "the retry policy's type is %q, not CUSTOMIZED or EXPONENTIAL", p.Type)
	case p.Customized == nil && p.Exponential != nil:
		return nil, rocketmqwire.Refuse(rocketmq.ReplyBadParameter, "exponentialRetryPolicy needs the type EXPONENTIAL")
	case p.Customized == nil || slices.Equal(p.Customized.Next, stockPolicy):
		return nil, nil
	case len(p.Customized.Next) == 0:
		return nil, rocketmqwire.Refuse(rocketmq.ReplyBadParameter, "customizedRetryPolicy lists no delay")
	}
	return p.Customized.Next, nil
}

// backoff lists the delays up to the first that repeats: at most 64.
func (p *exponentialPolicy) backoff() ([]int64, error) {
	if p.Initial < 1 || p.Max < p.Initial || p.Multiplier < 1 {
		return nil, rocketmqwire.Refuse(rocketmq.ReplyBadParameter,
			"exponentialRetryPolicy needs 1 <= initial <= max and a multiplier of 1 or more, not %d, %d and %d", p.Initial, p.Max, p.Multiplier)
	}
	delays := []int64{p.Initial}
	for delay := p.Initial; delay < p.Max && p.Multiplier > 1; delays = append(delays, delay) {
		if delay > math.MaxInt64/p.Multiplier {
			delay = p.Max
		} else {
			delay = min(delay*p.Multiplier, p.Max)
		}
	}
	return delays, nil
}

// updateGroup replaces all of a group's settings, as in stock.
func (s *session) updateGroup(request *rocketmq.Command) error {
	config := configOfGroup("", broker.DefaultGroupSettings())
	if err := decodeBody(request, &config); err != nil {
		return err
	}
	group, err := groupName(config.Name)
	if err != nil {
		return err
	}
	settings, err := config.settings()
	if err != nil {
		return err
	}
	s.answerLater(request, func(ctx context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
		if err := s.server.broker.SetGroupSettings(ctx, group, settings); err != nil {
			return nil, err
		}
		return rocketmqwire.OK(request), s.server.fitRetryTopic(ctx, broker.RetryPrefix+group, settings.RetryQueues)
	})
	return nil
}

// fitRetryTopic sets the queues that retries go to. Those that fall out of use are still read.
func (s *Server) fitRetryTopic(ctx context.Context, name string, queues int) error {
	if queues == 0 || queues == 1 && s.broker.Topic(name) == nil {
		return nil
	}
	topic, err := s.broker.EnsureTopic(ctx, name)
	if err == nil && topic.WriteQueues != queues {
		_, err = s.broker.AlterTopic(ctx, name, func(spec *broker.TopicSpec) error {
			spec.ReadQueues, spec.WriteQueues = max(spec.ReadQueues, spec.WriteQueues, queues), queues
			return nil
		}, false)
	}
	s.registrar.flush(ctx)
	return err
}

// deleteGroup succeeds if the group is not there, because mqadmin asks every broker of a cluster. A
// group that is to keep its offsets loses only its settings.
func (s *session) deleteGroup(request *rocketmq.Command) error {
	fields := request.Read()
	withOffsets := fields.BoolOr("cleanOffset", false)
	group, err := groupName(request.Text("groupName"))
	if err != nil {
		return err
	}
	s.answerLater(request, func(ctx context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
		core := s.server.broker
		offsets, err := core.Offsets(ctx, group)
		if err != nil {
			return nil, err
		}
		if len(offsets) > 0 && !withOffsets {
			return rocketmqwire.OK(request), core.SetGroupSettings(ctx, group, broker.DefaultGroupSettings())
		}
		if err := s.server.checkNoKafkaMembers(group); err != nil {
			return nil, err
		}
		s.server.resets.forget(func(key resetKey) bool { return key.group == group })
		if err := core.DeleteGroupFrom(ctx, broker.RocketMQ, group); err != nil && !errors.Is(err, broker.ErrUnknownGroup) {
			return nil, err
		}
		return rocketmqwire.OK(request), nil
	})
	return nil
}

func (s *session) describeGroup(request *rocketmq.Command) error {
	name := request.Text("group")
	group, err := groupName(name)
	if err != nil {
		return err
	}
	s.answerLater(request, func(ctx context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
		if err := s.server.checkGroupExists(ctx, name); err != nil {
			return nil, err
		}
		return rocketmqwire.OKWithBody(request, configOfGroup(name, s.server.broker.GroupSettings(group)))
	})
	return nil
}

// checkGroupExists takes RocketMQ's name of a group.
func (s *Server) checkGroupExists(ctx context.Context, name string) error {
	_, found, err := s.broker.Group(ctx, broker.FromRocketMQName(name))
	if err == nil && !found && len(s.members.describe(name)) == 0 {
		return rocketmqwire.Refuse(rocketmq.ReplyNoGroup, "the group %s does not exist on this broker", name)
	}
	return err
}

// listGroups answers with all groups of both wires at once. A reply without totalGroupNum tells Java
// that no page follows.
func (s *session) listGroups(request *rocketmq.Command) error {
	s.answerLater(request, func(ctx context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
		groups, err := s.server.broker.Groups(ctx)
		if err != nil {
			return nil, err
		}
		configs := make(map[string]groupConfig, len(groups))
		for _, group := range groups {
			if name, visible := visibleGroupName(group.Name); visible {
				configs[name] = configOfGroup(name, s.server.broker.GroupSettings(group.Name))
			}
		}
		return rocketmqwire.OKWithBody(request, map[string]any{
			"subscriptionGroupTable": configs,
			"dataVersion":            rocketmq.DataVersion{Timestamp: s.server.clock.Now().UnixMilli()},
		})
	})
	return nil
}

// visibleGroupName returns RocketMQ's name for one of the broker's groups, if it has one.
func visibleGroupName(group string) (name string, visible bool) {
	name = broker.ToRocketMQName(group)
	back, err := groupName(name)
	return name, err == nil && back == group
}

// checkGroupMayPull enforces consumeEnable and consumeBroadcastEnable.
func (p *pull) checkGroupMayPull() error {
	server := p.session.server
	switch settings := server.broker.GroupSettings(p.group); {
	case settings.Disabled:
		return rocketmqwire.Refuse(rocketmq.ReplyNoPermission, "the group %s may not consume: its consumeEnable is false", p.header.Group)
	case settings.BroadcastDisabled:
		if how, _ := server.members.mannerOn(p.session, p.header.Group); how.messageModel == broadcasting {
			return rocketmqwire.Refuse(rocketmq.ReplyNoPermission,
				"the group %s may not broadcast: its consumeBroadcastEnable is false", p.header.Group)
		}
	}
	return nil
}
