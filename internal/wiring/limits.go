package wiring

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/transport"
)

// minMemory leaves room for the largest RocketMQ message that a default topic takes.
const minMemory = 256 << 20

// mostPartitions is half of the queues that a RocketMQ message id can tell apart.
const mostPartitions = 4_000_000

// UsableMemory returns Memory, or its default.
func (c Config) UsableMemory() int64 {
	if c.Memory != 0 {
		return c.Memory
	}
	least := uint64(math.MaxInt64)
	for _, source := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if limit, err := source(); err == nil {
			least = min(least, limit)
		}
	}
	return max(int64(least), minMemory)
}

func (c Config) checkLimits() error {
	switch descriptors := transport.DescriptorsForConnections(); {
	case c.Memory < minMemory:
		return fmt.Errorf("memory must be at least 256MiB, not %d bytes", c.Memory)
	case c.MaxConnections < 0 || c.MaxConnectionsPerAddress < 0:
		return fmt.Errorf("max-connections and max-connections-per-address must be positive, not %d", min(c.MaxConnections, c.MaxConnectionsPerAddress))
	case min(c.MaxPartitions, c.MaxGroups, c.MaxTimers, c.MaxHalves) < 0:
		return errors.New("max-partitions, max-groups, max-timers and max-halves must be positive")
	case c.MaxPartitions > mostPartitions:
		return fmt.Errorf("max-partitions must be at most %d, not %d", mostPartitions, c.MaxPartitions)
	case c.MaxConnections > descriptors:
		return fmt.Errorf("max-connections is %d, and the limit on open files leaves %d for clients; raise it with ulimit -n", c.MaxConnections, descriptors)
	case c.IdleTimeout != 0 && c.IdleTimeout < time.Second:
		return fmt.Errorf("idle-timeout must be at least 1s, not %s", c.IdleTimeout)
	case c.HandshakeTimeout != 0 && c.HandshakeTimeout < time.Second:
		return fmt.Errorf("handshake-timeout must be at least 1s, not %s", c.HandshakeTimeout)
	}
	return nil
}

func (c Config) transportOptions() transport.Options {
	return transport.Options{Logger: c.Logger, Eager: c.DisableGatherRequests, Limits: transport.Limits{
		Memory: c.Memory, Connections: c.MaxConnections, ConnectionsPerAddress: c.MaxConnectionsPerAddress,
		Idle: c.IdleTimeout, Handshake: c.HandshakeTimeout,
	}}
}

func (c Config) brokerLimits() broker.Limits {
	return broker.Limits{Memory: c.Memory, Queues: c.MaxPartitions, Groups: c.MaxGroups, Timers: c.MaxTimers, Halves: c.MaxHalves}
}
