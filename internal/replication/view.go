package replication

import (
	"maps"
	"slices"
)

// Profile is what a member says of itself. It may change with each start, so it is no part of the log.
type Profile struct {
	// Kafka has the advertised address of each listener, and Broker RocketMQ's. An empty host stands for
	// that of the member's peer address.
	Kafka               []string
	Broker              string
	Namesrv, GRPC, HTTP string
	Rack                string
	StartedAt           int64
	DiskUse             float64
	// ReclaimThrough, unless zero, asks the leader to delete what was stored through that time, for want of disk.
	ReclaimThrough int64
	// Problem is set while its disk is full.
	Problem string
	// Flags has the values, by name, of the flags by which a leader decides for the whole group.
	Flags map[string]string `json:",omitempty"`
}

// compareFlags only warns, because a flag is changed one node at a time. It skips those that either release lacks.
func (n *Node) compareFlags(peer int32, theirs map[string]string) {
	own := n.log.Load().Profile().Flags
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if value, told := theirs[name]; told && value != own[name] {
			n.options.Logger.Warn("another node has a different flag, and that of whichever leads holds for the whole group",
				"flag", "--"+name, "here", own[name], "node", peer, "there", value)
		}
	}
}

// View is the group as one member knows it.
type View struct {
	Term uint64
	// Leader is a node's number, or zero.
	Leader  int32
	Members []MemberView
}

// MemberView is one member. Its Profile is empty unless this process has heard from it.
type MemberView struct {
	Member
	Profile
	Progress
}

// View returns the group as of the last tick, or false for a lone node.
func (n *Node) View() (view View, grouped bool) {
	standing := n.standing.Load()
	if standing == nil || n.log.Load() == nil {
		return view, false
	}
	self, progress, now := n.self.Load().ID, standing.Progress, n.options.Clock.Now()
	if told := n.book.find(standing.Leader); progress == nil && told.Term == standing.Term {
		progress = told.Progress
	}
	view.Term = standing.Term
	for _, member := range standing.Members.Members {
		seen := MemberView{Member: member, Progress: progress[member.ID]}
		if member.ID == self {
			seen.Profile, seen.Running = n.log.Load().Profile(), true
		} else {
			heard := n.book.find(member.ID)
			seen.Address = n.addressOf(member.ID)
			seen.Profile = heard.Profile.at(seen.Address)
			seen.Running = heard.conn != nil && now.Sub(heard.at) < 2*electionTicks*TickInterval
		}
		if member.ID == standing.Leader {
			view.Leader, seen.InSync = member.Node, true
		}
		view.Members = append(view.Members, seen)
	}
	return view, true
}

// at fills in the hosts that a profile leaves open.
func (p Profile) at(peerAddress string) Profile {
	kafka := make([]string, len(p.Kafka))
	for index, address := range p.Kafka {
		kafka[index] = withHost(address, peerAddress)
	}
	p.Kafka, p.Broker, p.Namesrv = kafka, withHost(p.Broker, peerAddress), withHost(p.Namesrv, peerAddress)
	p.GRPC, p.HTTP = withHost(p.GRPC, peerAddress), withHost(p.HTTP, peerAddress)
	return p
}
