package replication

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/store"
)

// copySilence allows for either side's disk.
const copySilence = 5 * time.Minute

// shortfall is where a log ends that a leader has found to be behind its own.
type shortfall struct{ leader, lastIndex uint64 }

// catchUp replaces a store that has fallen behind with a copy of its leader's, or failing that another
// member's. If nobody has more, the store stays as it is. Only the leader's final refusal ends the attempts,
// since another member's address may be out of date.
func (n *Node) catchUp(ctx context.Context, incoming *store.Incoming, previous *Node) error {
	standing, behind := previous.standing.Load(), previous.behind.Load()
	members := slices.DeleteFunc(slices.Clone(standing.Members.Members), func(member Member) bool { return member.ID == n.identity.ID })
	sources := []string{previous.addressOf(behind.leader)}
	for _, member := range members {
		sources = append(sources, previous.addressOf(member.ID))
	}
	var final error
	for index, address := range sources {
		err := n.fetch(ctx, incoming, address, behind.lastIndex)
		if err == nil || ctx.Err() != nil {
			return err
		}
		n.options.Logger.Warn("cannot fetch a copy", "address", address, "error", err)
		if index == 0 && isFinal(err) {
			final = fmt.Errorf("this node needs a copy of the store, and cannot take its leader's: %w", err)
		}
	}
	if final != nil {
		return final
	}
	return clock.Sleep(ctx, n.options.Clock, electionTicks*TickInterval)
}

// fetch puts a member's copy in the place of this node's store, if it goes past an index. All that this
// node has acknowledged up to there is then in the copy, or was never committed.
func (n *Node) fetch(ctx context.Context, incoming *store.Incoming, address string, past uint64) error {
	held, err := incoming.Held()
	if err != nil {
		return err
	}
	conn, _, err := n.dial(ctx, address, hello{Purpose: forCopy, Held: held})
	if err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	n.options.Logger.Info("fetching a copy of the group's log", "address", address)
	last, err := incoming.Read(bufio.NewReaderSize(patient{conn, copySilence}, 64<<10))
	switch _, differs := errors.AsType[store.CopyVersionError](err); {
	case differs:
		return finalError{fmt.Errorf("%s: %w", address, err)}
	case err != nil:
		return err
	case last <= past:
		return fmt.Errorf("its log ends at entry %d, and this node's at %d", last, past)
	}
	return incoming.Accept()
}

func (n *Node) sendCopy(conn net.Conn, asked *hello) error {
	n.options.Logger.Info("sending a copy of the store", "node", asked.From.Node)
	out := bufio.NewWriterSize(patient{conn, copySilence}, 64<<10)
	return errors.Join(n.log.Load().Store.WriteCopy(out, asked.Held), out.Flush())
}

func (n *Node) discardCopy() {
	if err := (&store.Incoming{FS: n.options.FS, Directory: n.options.Directory}).Discard(); err != nil {
		n.options.Logger.Warn("cannot remove an unfinished copy", "error", err)
	}
}
