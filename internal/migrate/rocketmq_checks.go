package migrate

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// RocketMQ checks a half message back over a connection of its producer group, and in the end drops one that
// nobody answers for. When the producers have moved, the link joins their group on the source and passes each
// check on to them. A verdict that is lost on the way back is asked for again.

// checkLifetime is how long a check's verdict is waited for.
const checkLifetime = 2 * time.Minute

type sourceChecks struct {
	mu sync.Mutex
	// members is by producer group, in RocketMQ's form. Only offerChecks uses it.
	members map[string]*remote.Member
	asked   map[halfName]askedCheck
}

type halfName struct{ group, id string }

type askedCheck struct {
	address, topic string
	at             time.Time
	// verdict lacks only the outcome.
	verdict *rocketmq.Command
}

// offerChecks joins the groups that have half messages on the source and producers here, and leaves the others.
func (r *rocketMQSource) offerChecks(l *link, pending map[string]heldBack) {
	cluster, wanted := r.opened(), map[string]bool{}
	for topic, held := range pending {
		for _, group := range held.producerGroups {
			wanted[group] = wanted[group] || l.core.Topic(topic) != nil && l.core.ChecksBack(broker.FromRocketMQName(group), topic)
		}
	}
	r.checks.mu.Lock()
	if r.checks.members == nil {
		r.checks.members, r.checks.asked = map[string]*remote.Member{}, map[halfName]askedCheck{}
	}
	maps.DeleteFunc(r.checks.asked, func(_ halfName, asked askedCheck) bool { return r.clock.Now().Sub(asked.at) > checkLifetime })
	r.checks.mu.Unlock()
	for group, member := range r.checks.members {
		if !wanted[group] {
			cluster.Leave(l.ctx, member)
			delete(r.checks.members, group)
		}
	}
	for group, joins := range wanted {
		if joins && r.checks.members[group] == nil {
			r.checks.members[group] = &remote.Member{ProducerGroup: group, OnRequest: func(address string, request *rocketmq.Command) *rocketmq.Command {
				return r.passCheck(l.core, address, request)
			}}
			cluster.Join(r.checks.members[group])
			cluster.RefreshSoon()
		}
	}
}

func (r *rocketMQSource) passCheck(core *broker.Broker, address string, request *rocketmq.Command) *rocketmq.Command {
	var served rocketmq.Message
	if _, err := served.Decode(request.Body); request.Code != rocketmq.RequestCheckTransaction || err != nil {
		return nil
	}
	group, _ := served.Properties.Get(property.ProducerGroup)
	id, _ := served.Properties.Get(property.ID)
	half, err := messageOf(&served)
	if err != nil {
		return nil
	}
	verdict := rocketmq.NewRequest(rocketmq.RequestEndTransaction).AddBytes("producerGroup", group).Add("fromTransactionCheck", "true")
	verdict.Flag = rocketmq.FlagOneWay
	for _, field := range []string{"commitLogOffset", "tranStateTableOffset", "msgId", "transactionId", "topic", "bname"} {
		if value, found := request.Field(field); found {
			verdict.AddBytes(field, value)
		}
	}
	name, topic := halfName{broker.FromRocketMQName(string(group)), string(id)}, broker.FromRocketMQName(served.Topic)
	r.checks.mu.Lock()
	r.checks.asked[name] = askedCheck{address, topic, r.clock.Now(), verdict}
	r.checks.mu.Unlock()
	core.CheckForSource(name.group, topic, half)
	return &rocketmq.Command{}
}

// PassVerdict implements broker.Linker.
func (m *Manager) PassVerdict(group, id string, commit bool, mayWrite func(topic string) bool) bool {
	for _, each := range m.all() {
		r, isRocketMQ := each.source.(*rocketMQSource)
		if !isRocketMQ {
			continue
		}
		r.checks.mu.Lock()
		asked, found := r.checks.asked[halfName{group, id}]
		if found = found && mayWrite(asked.topic); found {
			delete(r.checks.asked, halfName{group, id})
		}
		r.checks.mu.Unlock()
		if found {
			outcome := rocketmq.SysFlagCommitted
			if !commit {
				outcome |= rocketmq.SysFlagPrepared
			}
			asked.verdict.AddInt("commitOrRollback", int64(outcome))
			go func() { _, _ = r.opened().Call(context.Background(), asked.address, asked.verdict) }() // it ends with the link's connections
			return true
		}
	}
	return false
}
