package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/clock"
)

const (
	// lookTime is how long a status waits for the source. After that it shows what was last known.
	lookTime = 3 * time.Second
	// settleTime keeps the messages that are just on their way from showing as lag.
	settleTime = 100 * time.Millisecond
)

// Status describes a migration, or one of its topics.
func (m *Manager) Status(ctx context.Context, asked adminapi.MigrationPart) (adminapi.Migration, error) {
	l, err := m.find(ctx, asked.Name)
	if err != nil {
		return adminapi.Migration{}, err
	}
	topics, err := l.choose(slices.DeleteFunc([]string{asked.Topic}, func(name string) bool { return name == "" }))
	if err != nil {
		return adminapi.Migration{}, err
	}
	var pending map[string]heldBack
	var failure error
	if feeds := l.feedsOf(l.onSource(topics)...); len(feeds) > 0 {
		var looks sync.WaitGroup
		looks.Go(func() { l.refreshGroups(ctx) })
		limited, cancel := clock.WithTimeout(ctx, l.clock, lookTime)
		defer cancel()
		// In this order, so that a timer which fires meanwhile shows in one or the other.
		pending = l.countPending(limited)
		_, _, failure = l.catchUp(limited, feeds, settleTime)
		looks.Wait()
	}
	standings, err := l.core.Standings(ctx, topics...)
	status := l.summary()
	if failure == nil && asked.Topic == "" {
		failure = l.checkWhole()
	}
	if failure != nil {
		status.Problem = cmp.Or(status.Problem, failure.Error())
	}
	for _, topic := range topics {
		described := l.describe(topic, standings)
		described.Pending = pending[topic.Name].Pending
		status.Topics = append(status.Topics, described)
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	status.Groups, status.Findings = l.groups.statuses(), l.findings
	return status, err
}

// Known describes the migrations that are not stopped, with their topics, by what their feeds last saw. Unlike Status it
// asks no source, so it may be called every few seconds. It leaves out one that it cannot describe in time.
func (m *Manager) Known(ctx context.Context) (known []adminapi.Migration) {
	ctx, cancel := clock.WithTimeout(ctx, m.core.Options().Clock, lookTime)
	defer cancel()
	for _, l := range m.all() {
		migration, topics := l.summary(), l.topics()
		standings, err := l.core.Standings(ctx, topics...)
		if err != nil || migration.Stopped {
			continue
		}
		for _, topic := range topics {
			migration.Topics = append(migration.Topics, l.describe(topic, standings))
		}
		known = append(known, migration)
	}
	return append(known, m.describeUnresumed()...)
}

// refreshGroups takes a round now, so that what the caller then says of the groups is true.
func (l *link) refreshGroups(ctx context.Context) {
	limited, cancel := clock.WithTimeout(ctx, l.clock, lookTime)
	defer cancel()
	if err := l.syncGroups(limited, ""); err != nil {
		l.groups.doubt(err)
	}
}

func (l *link) summary() adminapi.Migration {
	summary := adminapi.Migration{Name: l.Name, From: l.From.URL, Patterns: l.Topics, BytesPerSecond: l.BytesPerSecond, Stopped: l.Stopped}
	if problem := l.surveyProblem(); problem != nil {
		summary.Problem = problem.Error()
	}
	return summary
}

func (l *link) problemOf(topic *broker.Topic) error {
	return cmp.Or(l.absenceOf(topic), l.haltOf(topic))
}

// haltOf says why one of the topic's feeds has halted, or nil.
func (l *link) haltOf(topic *broker.Topic) (problem error) {
	for _, each := range l.feedsOf(topic) {
		each.mu.Lock()
		if each.halted {
			problem = cmp.Or(problem, each.problem)
		}
		each.mu.Unlock()
	}
	return problem
}

func (l *link) describe(topic *broker.Topic, standings map[*broker.Queue]broker.Standing) adminapi.MirroredTopic {
	now, feeds := l.clock.Now(), l.feedsOf(topic)
	described := adminapi.MirroredTopic{Topic: topic.Name, Phase: phaseOf(topic), Partitions: len(topic.Queues), Queues: queueNames(topic.Mirror.Places)}
	if described.Phase == adminapi.PhaseRollingBack {
		described.ToReturn = toReturn(topic, standings)
	}
	var problem error
	for _, each := range feeds {
		described.OpenTransactions += l.core.OpenImported(each.queue)
		each.mu.Lock()
		// The broker's cursor was read after the ends, and is committed.
		lag := max(each.bounds.To-max(standings[each.queue].Cursor, each.bounds.From), 0)
		described.Messages, described.Lag = described.Messages+each.bounds.To-each.bounds.From, described.Lag+lag
		if lag > 0 || each.problem != nil {
			described.LagSeconds = max(described.LagSeconds, now.Sub(cmp.Or(each.freshAt, each.strays.watchedSince)).Round(time.Millisecond).Seconds())
		}
		if each.problem != nil && problem == nil {
			problem = fmt.Errorf("%s: %w", each.at, each.problem)
		}
		each.mu.Unlock()
	}
	if last, _, _ := lastDirectWrite(feeds, now); !last.IsZero() {
		described.LastDirectWriteAt = new(adminapi.TimeOf(last))
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, each := range feeds {
		if problem = cmp.Or(each.mirror.problem, problem); problem == nil && l.core.HasReleased(each.queue) {
			problem = each.releaseProblem
		}
		if described.Phase == adminapi.PhaseRollingBack {
			problem = cmp.Or(each.mirror.rollbackProblem, problem)
		}
	}
	if problem != nil {
		described.Problem = problem.Error()
	}
	return described
}
