package replication

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// The size of a group.
const (
	MaxVoters  = 5
	MaxMembers = 16
)

// ErrRefused marks a change of a group that its leader will not make.
var ErrRefused = errors.New("the group refuses")

// Member is one data directory in a group.
type Member struct {
	// ID is Raft's. It is drawn anew for an empty directory, so that a wiped node cannot pass for the
	// one that voted and acknowledged.
	ID uint64
	// Node is the operator's number for it, and Kafka's.
	Node int32
	// Address is where its peers reached it when it joined.
	Address string
	Voter   bool
	// Learner is set if it is never to vote.
	Learner bool
}

// validID reports whether Raft takes a number for a member's. It keeps zero and the highest for itself.
func validID(id uint64) bool { return id != raft.None && !raft.IsLocalMsgTarget(id) }

// Membership is what a store.KindMembers fact says.
// Two in a row differ by at most one voter. Raft sees none as a change: lead.change admits one at a time, and a
// lead begins with all applied.
type Membership struct {
	// Group is drawn when the first members are listed.
	Group string
	// Version counts the changes.
	Version uint64
	Members []Member
}

// storedMembership and storedMember are the fact's JSON, apart from the types that peers exchange and may add to.
// Another field needs a new format level.
type storedMembership struct {
	Group   string
	Version uint64
	Members []storedMember
}

type storedMember struct {
	ID             uint64
	Node           int32
	Address        string
	Voter, Learner bool
}

// decodeMembership refuses a field that it does not know, which this node's next change would drop for all.
func decodeMembership(body []byte) (Membership, error) {
	var stored storedMembership
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&stored); err != nil {
		return Membership{}, fmt.Errorf("cannot read the group's members from the log, which a newer TwinMQ may have written: %w", err)
	}
	m := Membership{Group: stored.Group, Version: stored.Version}
	for _, member := range stored.Members {
		m.Members = append(m.Members, Member(member))
	}
	return m, nil
}

// Encode returns the body of the fact.
func (m Membership) Encode() []byte {
	stored := storedMembership{Group: m.Group, Version: m.Version}
	for _, member := range m.Members {
		stored.Members = append(stored.Members, storedMember(member))
	}
	body, _ := json.Marshal(stored) // it holds only text and numbers
	return body
}

func (m Membership) find(id uint64) (Member, bool) {
	return m.first(func(member Member) bool { return member.ID == id })
}

func (m Membership) findNode(node int32) (Member, bool) {
	return m.first(func(member Member) bool { return member.Node == node })
}

func (m Membership) first(matches func(Member) bool) (Member, bool) {
	if index := slices.IndexFunc(m.Members, matches); index >= 0 {
		return m.Members[index], true
	}
	return Member{}, false
}

// with returns the next version, which has these members in the place of any with that node's number.
func (m Membership) with(node int32, members ...Member) Membership {
	m.Members = append(slices.DeleteFunc(slices.Clone(m.Members), func(member Member) bool { return member.Node == node }), members...)
	slices.SortFunc(m.Members, func(a, b Member) int { return int(a.Node - b.Node) })
	m.Version++
	return m
}

func (m Membership) confState() *pb.ConfState {
	state := &pb.ConfState{}
	for _, member := range m.Members {
		if member.Voter {
			state.Voters = append(state.Voters, member.ID)
		} else {
			state.Learners = append(state.Learners, member.ID)
		}
	}
	return state
}

// changesFrom lists what takes Raft from an earlier membership to this one.
func (m Membership) changesFrom(earlier Membership) (changes []*pb.ConfChange) {
	add := func(kind pb.ConfChangeType, member Member) {
		changes = append(changes, &pb.ConfChange{Type: kind.Enum(), NodeId: new(member.ID)})
	}
	for _, member := range m.Members {
		switch before, known := earlier.find(member.ID); {
		case member.Voter && !before.Voter:
			add(pb.ConfChangeAddNode, member)
		case !known:
			add(pb.ConfChangeAddLearnerNode, member)
		}
	}
	for _, member := range earlier.Members {
		if _, stays := m.find(member.ID); !stays {
			add(pb.ConfChangeRemoveNode, member)
		}
	}
	return changes
}
