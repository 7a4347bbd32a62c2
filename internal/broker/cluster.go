package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twinmq/twinmq/internal/broker/sequencer"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/promise"
	"github.com/twinmq/twinmq/internal/replication"
	"github.com/twinmq/twinmq/store"
)

// ClusterView is a group as one of its members knows it, and ClusterMember one node in it.
type (
	ClusterView   = replication.View
	ClusterMember = replication.MemberView
)

// The refusals of a group.
var (
	// ErrNotLeader is the ErrUnavailable of a member that does not lead now.
	ErrNotLeader = sequencer.ErrNotLeader
	// ErrOutcomeUnknown is the ErrNotLeader of a request that the next leader may still commit.
	ErrOutcomeUnknown = sequencer.ErrOutcomeUnknown
	// ErrClusterRefuses marks a change of members or of the lead that is not made.
	ErrClusterRefuses = replication.ErrRefused
)

// found gives an empty store its group's first members. It is a member's when it is next opened.
func found(options Options) error {
	founders := options.Founders
	options.Founders, options.Node = nil, nil
	b, err := Open(options)
	if errors.Is(err, errNeedsPeers) {
		return nil // an earlier start got this far
	} else if err != nil {
		return err
	}
	synced, err := b.sequencer.Regroup(founders)
	return errors.Join(err, synced.Wait(context.Background()), b.Close())
}

var errNeedsPeers = errors.New("the data directory belongs to a member of a group, which needs its peer-listen port, and with auth or TLS a tls-peer-ca")

// serveNode lets peers reach the log.
func (b *Broker) serveNode() error {
	if b.options.Node == nil {
		return nil
	}
	startedAt := b.now()
	flags := map[string]string{
		"retention": keptFor(b.options.Retention), "offsets-retention": keptFor(b.options.OffsetsRetention), "delay-levels": fmt.Sprint(b.options.DelayLevels),
	}
	maps.Copy(flags, b.options.Profile.Flags)
	return b.options.Node.Serve(replication.Log{Store: b.store, Host: sequencer.Host{Sequencer: b.sequencer}, Profile: func() replication.Profile {
		profile := b.options.Profile
		profile.ReclaimThrough, profile.Flags = b.reclaimThrough.Load(), flags
		if profile.StartedAt, profile.DiskUse = startedAt, b.store.DiskUse(); b.store.Full() {
			profile.Problem = store.ErrDiskFull.Error()
		}
		return profile
	}})
}

func keptFor(retention time.Duration) string {
	if retention < 0 {
		return "for ever"
	}
	return retention.String()
}

// Cluster returns the group, or false for a lone node.
func (b *Broker) Cluster() (view ClusterView, grouped bool) {
	if !b.sequencer.Grouped() {
		return view, false
	}
	return b.options.Node.View()
}

// majority is how many nodes hold what has been acknowledged.
func (b *Broker) majority() int {
	view, _ := b.Cluster()
	voters := 0
	for _, member := range view.Members {
		if member.Voter {
			voters++
		}
	}
	return voters/2 + 1
}

// Leading reports whether this node decides: it is alone, or has assumed its group's lead.
func (b *Broker) Leading() bool { return b.leading.Load() }

// Assume takes up the lead that this node has won for a term. As after a restart, no consumer is a member
// of any group yet, so the front ends that served before it must be closed.
func (b *Broker) Assume(term uint64) error {
	madeAdmin := false
	err := b.sequencer.Assume(term, func(d *sequencer.Decision) {
		state.Start(d, "", true, false)
		madeAdmin = b.resume(d)
	})
	if b.auditAdmin(madeAdmin, err); err == nil {
		b.leading.Store(true)
		for _, alarm := range b.alarms {
			alarm.Wake()
		}
	}
	return err
}

// Resign drops what only a leader keeps.
func (b *Broker) Resign() {
	b.leading.Store(false)
	b.deferred.running.Store(false)
	b.deferred.wheel.Add(b.links.outbox.takeAll()...)
	b.rosters.stopTimers()
	b.rosters.forget()
}

// Confirm returns a promise that is kept once this node's view is known to have been the newest at the
// call. Clients act for good on end offsets and on "out of range", so those wait for it.
func (b *Broker) Confirm() (*promise.Promise, error) {
	if !b.sequencer.Grouped() {
		return nil, nil
	}
	return b.sequencer.Decide(func(*sequencer.Decision) error { return nil })
}

// AwaitConfirmation is Confirm that waits.
func (b *Broker) AwaitConfirmation(ctx context.Context) error {
	confirmed, err := b.Confirm()
	return errors.Join(err, confirmed.Wait(ctx))
}

// read shows the state: a leader's once that is committed, and a follower's as far as it has come.
func (b *Broker) read(ctx context.Context, look func()) error {
	if !b.Leading() {
		return b.sequencer.Inspect(look)
	}
	return b.sequencer.Read(ctx, look)
}

// memberProblem says why a follower should get no traffic.
func (b *Broker) memberProblem(view ClusterView) error {
	if view.Leader == 0 || view.Leader == b.options.NodeID {
		return fmt.Errorf("%w: its group has no leader", ErrUnavailable)
	}
	for _, member := range view.Members {
		if member.Node == b.options.NodeID && member.InSync {
			return nil
		}
	}
	return fmt.Errorf("%w: it is catching up with its group", ErrUnavailable)
}

// RemoveNode takes a node out of the group.
func (b *Broker) RemoveNode(ctx context.Context, node int32) error {
	return b.askLeader(func() error { return b.options.Node.Remove(ctx, node) })
}

// HandOver passes the lead to a node, or with zero to the one that is furthest on.
func (b *Broker) HandOver(ctx context.Context, node int32) error {
	return b.askLeader(func() error { return b.options.Node.HandOver(ctx, node) })
}

func (b *Broker) askLeader(ask func() error) error {
	if !b.sequencer.Grouped() {
		return fmt.Errorf("%w: this node is alone", ErrClusterRefuses)
	}
	if err := ask(); !errors.Is(err, replication.ErrNoLead) {
		return err
	}
	return ErrNotLeader
}
