package broker_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
)

const memberSession = 10 * time.Second

var (
	kafkaParty    = broker.Party{Wire: broker.Kafka}
	filteredParty = broker.Party{Wire: broker.Kafka, Filter: "[twinmq:orders tag=A]"}
	rocketMQParty = broker.Party{Wire: broker.RocketMQ}
	allParties    = []broker.Party{kafkaParty, filteredParty, rocketMQParty}
)

// shipping is the group "ship" on the one queue of "orders".
type shipping struct{ *node }

func newShipping(t *testing.T) shipping {
	s := shipping{newNode(t, broker.Options{})}
	s.create("orders", 1, nil)
	return s
}

func (s shipping) queue() *broker.Queue { return s.Topic("orders").Queues[0] }

func (s shipping) enter(party broker.Party, id string) {
	s.EnterGroup("ship", broker.Member{Party: party, ID: id, ClientID: id, SessionTimeout: memberSession})
}

func (s shipping) exit(party broker.Party, id string) { s.ExitGroup("ship", party.Wire, id) }

func (s shipping) commitAs(party broker.Party, offset int64) error {
	_, err := s.CommitAsMember("ship", party, []broker.GroupOffset{{Queue: s.queue(), Offset: offset, Wire: party.Wire}})
	return err
}

// committed also waits until all that was decided is written.
func (s shipping) committed() int64 {
	s.t.Helper()
	offset, _, err := s.Offset(s.t.Context(), "ship", s.queue())
	must(s.t, err)
	return offset.Offset
}

// wantHolder checks that the party holds the group or, without one, that nobody does.
func (s shipping) wantHolder(party ...broker.Party) {
	s.t.Helper()
	var got []broker.Party
	if holder, held := s.Holder("ship"); held {
		got = append(got, holder)
	}
	if !slices.Equal(got, party) {
		s.t.Fatalf("the holder is %v, want %v", got, party)
	}
}

func TestTheLongestWaitingPartyTakesOverFromTheLastHolder(t *testing.T) {
	s := newShipping(t)
	tookOver := make(chan string, 1)
	s.WatchTakeovers(broker.RocketMQ, func(group string) { tookOver <- group })
	s.enter(kafkaParty, "a")
	s.enter(rocketMQParty, "a")
	s.enter(filteredParty, "b")
	s.enter(kafkaParty, "c")
	s.exit(kafkaParty, "a")
	s.wantHolder(kafkaParty)
	granted, err := s.LockQueues(t.Context(), "ship", "a", s.Topic("orders").Queues)
	must(t, err)
	equal(t, "a standby's lock", granted[0], false)

	s.exit(kafkaParty, "c")
	s.wantHolder(rocketMQParty)
	equal(t, "the group taken over", <-tookOver, "ship")
	granted, err = s.LockQueues(t.Context(), "ship", "a", s.Topic("orders").Queues)
	must(t, err)
	equal(t, "a holder's lock", granted[0], true)
	s.exit(rocketMQParty, "a")
	s.wantHolder(filteredParty)
	s.exit(filteredParty, "b")
	s.wantHolder()
}

func TestAHolderOutlivesARestartByOneSessionOrUntilItsMembersHaveLeft(t *testing.T) {
	for name, restart := range map[string]func(*node){"kill": (*node).kill, "shutdown": (*node).restart} {
		t.Run(name, func(t *testing.T) {
			s := newShipping(t)
			holdAndRestart := func() {
				s.enter(filteredParty, "a")
				s.enter(filteredParty, "b")
				s.committed()
				restart(s.node)
				s.enter(rocketMQParty, "standby")
				s.enter(filteredParty, "a again")
				s.exit(filteredParty, "a again")
				s.clock.Advance(memberSession - time.Millisecond)
				s.wantHolder(filteredParty)
			}
			holdAndRestart()
			s.clock.Advance(time.Millisecond)
			s.wantHolder(rocketMQParty)

			s.exit(rocketMQParty, "standby")
			holdAndRestart()
			s.enter(filteredParty, "b again")
			s.exit(filteredParty, "b again")
			s.wantHolder(rocketMQParty)

			s.exit(rocketMQParty, "standby")
			s.committed()
			restart(s.node)
			s.wantHolder()
		})
	}
}

func TestToolsChangeAGroupUnlessTheOtherWireHoldsIt(t *testing.T) {
	s := newShipping(t)
	reset := func(wire broker.Wire) error {
		_, err := s.CommitOffsets("ship", []broker.GroupOffset{{Queue: s.queue(), Offset: 7, Wire: wire}})
		return err
	}
	s.enter(rocketMQParty, "a")
	must(t, s.commitAs(rocketMQParty, 3))
	for _, err := range []error{
		reset(broker.Kafka), s.DeleteOffsets(t.Context(), "ship", s.Topic("orders").Queues), s.DeleteGroupFrom(t.Context(), broker.Kafka, "ship"),
	} {
		equal(t, fmt.Sprint("whether ", err, " is a standby's"), errors.Is(err, broker.ErrStandby), true)
	}
	equal(t, "the offset", s.committed(), 3)
	s.exit(rocketMQParty, "a")
	must(t, errors.Join(reset(broker.Kafka), reset(broker.RocketMQ)))
	equal(t, "the offset", s.committed(), 7)
	must(t, s.DeleteGroupFrom(t.Context(), broker.Kafka, "ship"))
}

func TestAClientThatIsTurnedAwayShowsWhileItAsks(t *testing.T) {
	s := newShipping(t)
	streams := broker.Member{Party: kafkaParty, ClientID: "streams"}
	equal(t, "turned away from a free group", s.TurnAway("ship", streams), false)
	s.enter(rocketMQParty, "a")
	equal(t, "turned away from a held group", s.TurnAway("ship", streams), true)
	streams.Standby = true
	equal(t, "the first member", s.Roster("ship").Members[0], streams)
	s.clock.Advance(time.Minute)
	equal(t, "the number of members", len(s.Roster("ship").Members), 1)
}

func TestAConsumerThatStoodByIsMovedToTheCommittedOffset(t *testing.T) {
	for _, stale := range []int64{2, 8} {
		s, reader := newShipping(t), new(broker.Reader)
		pull := func(offset int64) int64 {
			next, err := s.AdmitPull(t.Context(), reader, "ship", s.queue(), offset)
			must(t, err)
			return next
		}
		commit := func(offset int64) int64 {
			_, err := s.CommitRead(reader, "ship", s.queue(), offset)
			must(t, err)
			return s.committed()
		}
		s.enter(kafkaParty, "a")
		_, err := s.AdmitPull(t.Context(), reader, "ship", s.queue(), stale)
		equal(t, "a standby's pull", errors.Is(err, broker.ErrStandby), true)
		must(t, s.commitAs(kafkaParty, 5))
		s.exit(kafkaParty, "a")

		equal(t, "the offset after a commit before the move", commit(stale), 5)
		equal(t, "the first pull", pull(stale), 5)
		equal(t, "the second pull", pull(5), 5)
		equal(t, "the offset after a commit before the first poll", commit(stale), 5)
		equal(t, "the offset after progress", commit(6), 6)
		equal(t, "a seek", pull(stale), stale)
		equal(t, "the offset after a seek", commit(stale), stale)
	}
}

func TestAHolderThatReadsUpToAStandbysOffsetMayCommitIt(t *testing.T) {
	for name, resume := range map[string]func(pull func(int64) int64){
		"moved back":      func(pull func(int64) int64) { pull(pull(8)) },
		"after a look-up": func(pull func(int64) int64) { pull(5) },
	} {
		t.Run(name, func(t *testing.T) {
			s, reader := newShipping(t), new(broker.Reader)
			pull := func(offset int64) int64 {
				next, _ := s.AdmitPull(t.Context(), reader, "ship", s.queue(), offset)
				return next
			}
			commit := func(offset int64) int64 {
				_, err := s.CommitRead(reader, "ship", s.queue(), offset)
				must(t, err)
				return s.committed()
			}
			s.enter(kafkaParty, "a")
			s.enter(rocketMQParty, "b")
			pull(8)
			must(t, s.commitAs(kafkaParty, 5))
			s.exit(kafkaParty, "a")
			resume(pull)
			equal(t, "the offset after the stale commit", commit(8), 5)
			equal(t, "the pull after reading that far", pull(8), 8)
			equal(t, "the offset after the same commit", commit(8), 8)
		})
	}
}

// Each call below comes on a connection of its own.
func TestAStandbyThatReconnectsIsKnownByItsOffset(t *testing.T) {
	s := newShipping(t)
	pull := func(offset int64) int64 {
		next, _ := s.AdmitPull(t.Context(), new(broker.Reader), "ship", s.queue(), offset)
		return next
	}
	commitOne := func() int64 {
		_, err := s.CommitRead(new(broker.Reader), "ship", s.queue(), 1)
		must(t, err)
		return s.committed()
	}
	standByAtOne := func() {
		s.enter(kafkaParty, "a")
		equal(t, "a standby's pull", pull(1), 1)
		must(t, s.commitAs(kafkaParty, 5))
		s.exit(kafkaParty, "a")
	}
	standByAtOne()
	s.enter(rocketMQParty, "b")
	s.eachRecovery(func() {
		equal(t, "the offset after the stale commit", commitOne(), 5)
		equal(t, "another consumer's pull", pull(0), 0)
		equal(t, "the standby's pull", pull(1), 5)
		equal(t, "a seek after the move", pull(1), 1)
	})
	s.clock.Advance(memberSession)
	equal(t, "the offset after an operator's reset", commitOne(), 1)

	standByAtOne()
	s.clock.Advance(2 * time.Minute)
	equal(t, "a seek long after the standby has gone", pull(1), 1)
}

// What a new holder reads as its offset must be final, however the former holder's commits race with its leaving.
func TestNoCommitLandsAfterItsPartyHasLostTheGroup(t *testing.T) {
	s := newShipping(t)
	for range 200 {
		s.enter(kafkaParty, "old")
		s.enter(rocketMQParty, "new")
		var committer sync.WaitGroup
		committer.Go(func() {
			for offset := int64(0); s.commitAs(kafkaParty, offset) == nil; offset++ {
			}
		})
		s.committed()
		s.exit(kafkaParty, "old")
		atTakeover := s.committed()
		committer.Wait()
		equal(t, "the offset", s.committed(), atTakeover)
		s.exit(rocketMQParty, "new")
	}
}

// holdingModel is the rule as a line of parties, whose head holds the group.
type holdingModel struct {
	members   []broker.Member
	line      []broker.Party
	absent    int
	waitUntil time.Time
	offset    int64
}

func (m *holdingModel) count(party broker.Party) (count int) {
	for _, member := range m.members {
		if member.Party == party {
			count++
		}
	}
	if m.line[0] == party {
		count += m.absent
	}
	return count
}

func (m *holdingModel) step(s shipping, random *rand.Rand, step int) {
	party := allParties[random.IntN(len(allParties))]
	switch roll := random.IntN(100); {
	case roll < 25:
		s.enter(party, fmt.Sprint(step))
		m.members = append(m.members, broker.Member{Party: party, ID: fmt.Sprint(step)})
		if !slices.Contains(m.line, party) {
			m.line = append(m.line, party)
		} else if m.line[0] == party {
			m.absent = max(m.absent-1, 0)
		}
	case roll < 55 && len(m.members) > 0:
		index := random.IntN(len(m.members))
		s.exit(m.members[index].Party, m.members[index].ID)
		m.members = slices.Delete(m.members, index, index+1)
	case roll < 85:
		allowed := len(m.line) == 0 || m.line[0] == party
		equal(s.t, "whether the commit was refused", errors.Is(s.commitAs(party, int64(step)), broker.ErrStandby), !allowed)
		if allowed {
			m.offset = int64(step)
		}
	case roll < 96:
		if s.clock.Advance(memberSession / 3); !s.clock.Now().Before(m.waitUntil) {
			m.absent = 0
		}
	default:
		[]func(){s.kill, s.restart}[roll%2]()
		if len(m.line) > 0 {
			m.absent, m.line = m.count(m.line[0]), m.line[:1]
		}
		m.members, m.waitUntil = nil, s.clock.Now().Add(memberSession)
	}
	m.line = slices.DeleteFunc(slices.Clone(m.line), func(party broker.Party) bool { return m.count(party) == 0 })
}

func TestRandomMembersNeverMakeTwoHolders(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, random, model := newShipping(t), rand.New(rand.NewPCG(seed, 0)), new(holdingModel)
			for step := range 200 {
				model.step(s, random, step)
				s.wantHolder(model.line[:min(1, len(model.line))]...)
				equal(t, "the committed offset", s.committed(), model.offset)
				members := s.Roster("ship").Members
				equal(t, "the number of members", len(members), len(model.members))
				for _, member := range members {
					equal(t, "whether "+member.ID+" stands by", member.Standby, member.Party != model.line[0])
					equal(t, "whether its party does", s.StandsBy("ship", member.Party), member.Standby)
				}
			}
		})
	}
}
