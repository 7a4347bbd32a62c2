package scenarios

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

const groupPartitions = 4

// A groupClient is one client library, set up for one group on a topic of groupPartitions.
type groupClient struct {
	// produce returns once the broker has acknowledged the value.
	produce func(partition int32, value string)
	// join starts a member that commits what it has delivered, at its own pace.
	join      func(deliver func(value string)) (leave func())
	committed func(partition int32) int64
}

// A groupRun sends rounds of one value to each partition, and notes which members get them.
type groupRun struct {
	t      *testing.T
	client groupClient
	rounds int64

	mutex     sync.Mutex
	receivers map[string][]string
}

// runMembership is the same story for every client: one member reads everything, shares with a
// second, takes over when that leaves, and is followed by a third that gets nothing twice.
func runMembership(t *testing.T, client groupClient) {
	run := &groupRun{t: t, client: client, receivers: map[string][]string{}}
	leaveFirst := run.join("first")
	run.awaitShares("first", "first", "first", "first")
	leaveSecond := run.join("second")
	run.awaitShares("first", "first", "second", "second")
	leaveSecond()
	run.awaitShares("first", "first", "first", "first")
	for partition := range int32(groupPartitions) {
		scenario.Await(t, "the committed offset", run.rounds, func() int64 { return client.committed(partition) })
	}
	leaveFirst()

	leaveThird := run.join("third")
	require.Equal(t, []string{"third", "third", "third", "third"}, run.round())
	leaveThird()
	run.mutex.Lock()
	defer run.mutex.Unlock()
	var readByThird []string
	for value, members := range run.receivers {
		if slices.Contains(members, "third") {
			readByThird = append(readByThird, value)
		}
	}
	require.Len(t, readByThird, groupPartitions, "a new member must start at the committed offsets")
}

func (r *groupRun) join(member string) (leave func()) {
	leave = sync.OnceFunc(r.client.join(func(value string) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.receivers[value] = append(r.receivers[value], member)
	}))
	r.t.Cleanup(leave)
	return leave
}

// round returns who received its values, sorted. No value may be lost, even during a rebalance.
func (r *groupRun) round() (members []string) {
	r.rounds++
	values := make([]string, groupPartitions)
	for partition := range values {
		values[partition] = fmt.Sprintf("round %d, partition %d", r.rounds, partition)
		r.client.produce(int32(partition), values[partition])
	}
	scenario.Eventually(r.t, func() error {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		members = nil
		for _, value := range values {
			if len(r.receivers[value]) == 0 {
				return fmt.Errorf("nobody received %q", value)
			}
			members = append(members, r.receivers[value]...)
		}
		return nil
	})
	slices.Sort(members)
	return members
}

func (r *groupRun) awaitShares(want ...string) {
	r.t.Helper()
	scenario.Await(r.t, "who reads the partitions", fmt.Sprint(want), func() string { return fmt.Sprint(r.round()) })
}
