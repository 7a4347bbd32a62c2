package namesrv

import (
	"context"

	"github.com/twinmq/twinmq/internal/rocketmqwire"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// An operator drains a broker by taking the write permission out of its routes: producers go elsewhere
// at their next refresh. The topics keep their own permissions, which show again when the operator
// says so, when the broker has left the routes, or when this name server restarts.

func (s *session) wipeWritePermission(_ context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
	return s.setDraining(request, true, "wipeTopicCount")
}

func (s *session) addWritePermission(_ context.Context, request *rocketmq.Command) (*rocketmq.Command, error) {
	return s.setDraining(request, false, "addTopicCount")
}

func (s *session) setDraining(request *rocketmq.Command, draining bool, countField string) (*rocketmq.Command, error) {
	fields := request.Read()
	name := fields.Text("brokerName")
	if err := fields.Err(); err != nil {
		return nil, err
	}
	topics, found := s.server.table.setDraining(name, draining)
	if !found {
		return nil, rocketmqwire.Refuse(rocketmq.ReplySystemError, "no broker named %q has registered with this name server", name)
	}
	s.server.table.logger.Info("changed whether a broker's routes allow writes", "broker", name, "writes", !draining, "peer", s.conn.RemoteAddr())
	return rocketmqwire.OK(request).AddInt(countField, int64(topics)), nil
}

// setDraining returns how many topics the broker has.
func (t *table) setDraining(name string, draining bool) (topics int, found bool) {
	if t.local != nil && name == t.local.Identity().BrokerName {
		t.localDraining.Store(draining)
		return len(t.local.TopicConfigs()), true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.groups[name]
	if g == nil {
		return 0, false
	}
	g.draining = draining
	return len(g.topics), true
}

// offered returns a broker's queues as a route shows them.
func offered(queues rocketmq.QueueData, draining bool) rocketmq.QueueData {
	if draining {
		queues.Permission &^= rocketmq.PermissionWrite
	}
	return queues
}
