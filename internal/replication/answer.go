package replication

import (
	"fmt"
	"maps"
	"net"

	"github.com/twinmq/twinmq/internal/promise"
)

func refusal(final bool, format string, arguments ...any) welcome {
	return welcome{Refusal: fmt.Sprintf(format, arguments...), Final: final}
}

// answer decides whether a caller is served. A join is carried out here.
func (n *Node) answer(greeting *hello, conn net.Conn) welcome {
	self, standing := *n.self.Load(), n.standing.Load()
	switch {
	case greeting.Purpose == forJoin && (!validID(greeting.From.ID) || greeting.From.Node < 1):
		// Once in the log, it would keep Raft from starting on every node.
		return refusal(true, "no member can have the id %d and the number %d", greeting.From.ID, greeting.From.Node)
	case greeting.Purpose == forJoin && onLoopback(greeting.From.Address) && !onLoopback(conn.LocalAddr().String()):
		return refusal(true, "node %d advertises %s, where no other machine reaches it; start it with --host 0.0.0.0, or set --peer-advertise",
			greeting.From.Node, greeting.From.Address)
	case greeting.Purpose == forProbe && n.empty.Load() && maps.Equal(greeting.Peers, n.options.Peers):
		return welcome{Self: self}
	case greeting.Purpose == forProbe && n.empty.Load():
		return refusal(true, "node %d was started with another list of --peers", self.Node)
	case n.log.Load() == nil:
		return refusal(false, "node %d is starting", self.Node)
	case standing == nil && greeting.Purpose == forJoin:
		self.Address = withHost(self.Address, conn.LocalAddr().String())
		return n.grow(self, greeting.From)
	case standing == nil:
		return refusal(greeting.Purpose == forProbe, "node %d runs alone and holds data, while --peers only starts empty nodes; grow it with --join", self.Node)
	case greeting.Purpose == forProbe:
		return welcome{Established: true}
	case greeting.Purpose == forJoin:
		return n.admit(greeting.From, standing)
	}
	_, listed := standing.Members.find(greeting.From.ID)
	switch {
	case greeting.Purpose == forCopy && listed:
		return welcome{}
	case greeting.Purpose == forCopy:
		return refusal(false, "node %d does not list node %d as a member", self.Node, greeting.From.Node)
	case greeting.Group != standing.Members.Group:
		return refusal(true, "node %d belongs to another group than node %d", self.Node, greeting.From.Node)
	case !listed && greeting.Listed != 0 && greeting.Listed < standing.Members.Version:
		return welcome{Refusal: fmt.Sprintf("node %d has been removed from the group", greeting.From.Node), Removed: true}
	case greeting.To != self.ID:
		return refusal(false, "the member that was at this address has been replaced by node %d", self.Node)
	case greeting.Purpose != forRaft && greeting.Purpose != forTunnel:
		return refusal(true, "the purpose %.40q is unknown", greeting.Purpose)
	}
	return welcome{}
}

func (n *Node) admit(newcomer Member, standing *Standing) welcome {
	if _, listed := standing.Members.find(newcomer.ID); listed {
		return welcome{}
	}
	if standing.Leader != 0 && standing.Leader != n.self.Load().ID {
		return welcome{Refusal: "another node leads", Leader: n.addressOf(standing.Leader)}
	}
	if err := n.ask(n.ctx, func(r *Replica) *promise.Promise { return r.Admit(newcomer) }); err != nil {
		return refusal(false, "%s", err)
	}
	return welcome{}
}

// grow makes a lone node the first voter of a group, with the newcomer as a learner.
func (n *Node) grow(self, newcomer Member) welcome {
	n.growing.Lock()
	defer n.growing.Unlock()
	log := n.log.Load()
	if newcomer.Node == self.Node {
		return refusal(true, "node %d is running at %s; give each node its own --node-id", self.Node, self.Address)
	}
	if len(log.Store.Members()) == 0 {
		group, err := drawGroup(n.options.Random)
		if err == nil {
			err = n.identity.draw(n.options.Random, self.Node)
		}
		if err != nil {
			return refusal(false, "%s", err)
		}
		self.ID, self.Voter, newcomer.Voter = n.identity.ID, true, false
		synced, err := log.Host.Regroup(Membership{Group: group}.with(self.Node, self).with(newcomer.Node, newcomer).Encode())
		if err != nil {
			return refusal(false, "%s", err)
		}
		_ = synced.Wait(n.ctx) // either way, the next start finds out from the log
		n.options.Logger.Info("a node has joined, so this one starts again as a member of a group", "node", newcomer.Node)
		n.askToReopen()
	}
	return refusal(false, "node %d is becoming a member of a group", self.Node)
}
