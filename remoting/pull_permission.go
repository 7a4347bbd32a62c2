package remoting

import (
	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// checkGroup enforces the group's settings on a pull.
func (p *pull) checkGroup() error {
	server, group := p.session.server, p.header.Group
	switch settings := server.broker.GroupSettings(p.group); {
	case settings.Disabled:
		return rocketmqwire.Refuse(rocketmq.ReplyNoPermission, "the group %s may not consume: its consumeEnable is false", group)
	case settings.BroadcastDisabled && server.members.broadcasts(p.session, group):
		return rocketmqwire.Refuse(rocketmq.ReplyNoPermission, "the group %s may not broadcast: its consumeBroadcastEnable is false", group)
	}
	return nil
}

// broadcasts reports whether a connection's heartbeats have put it in a group as a broadcast consumer.
func (m *members) broadcasts(s *session, group string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, c := range m.bySession[s] {
		if c.manners[group].messageModel == broadcasting {
			return true
		}
	}
	return false
}
