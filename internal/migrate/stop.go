package migrate

import (
	"context"
	"slices"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
)

// Stop has a link let go of some topics, or ends it and forgets its credentials.
func (m *Manager) Stop(ctx context.Context, asked adminapi.Stop) (adminapi.Step, error) {
	m.changing.Lock()
	defer m.changing.Unlock()
	l, err := m.find(ctx, asked.Name)
	if err != nil {
		return adminapi.Step{}, err
	}
	r, err := l.stopTopics(ctx, asked)
	if err != nil {
		return adminapi.Step{}, err
	}
	if !r.refused() && len(asked.Topics) == 0 && !l.Stopped {
		stored := settings{NewMigration: l.NewMigration, Stopped: true}
		stored.From = adminapi.Source{URL: l.From.URL}
		if err = m.store(ctx, stored); err == nil {
			// A survey may have made another mirror meanwhile.
			err = m.core.StopMirrors(context.WithoutCancel(ctx), running(l.topics()))
		}
	}
	return r.step(l.core, !r.refused()), err
}

func (l *link) stopTopics(ctx context.Context, asked adminapi.Stop) (*report, error) {
	l.changing.Lock()
	defer l.changing.Unlock()
	topics, err := l.choose(asked.Topics)
	if err != nil {
		return nil, err
	}
	r := newReport(topics)
	topics = running(topics)
	// Groups that consume a promoted topic here need their retries to work without the source.
	var groupTopics []*broker.Topic
	if len(asked.Topics) == 0 && slices.ContainsFunc(l.topics(), func(topic *broker.Topic) bool { return !topic.Internal() && !topic.Forwards() }) {
		groupTopics = inPhase(l.groupTopics(), adminapi.PhaseMirroring)
	}
	if !l.Stopped && !asked.Force {
		for _, topic := range inPhase(topics, adminapi.PhaseRollingBack) {
			r.refuse(topic, lagging, "it is rolling back; wait for that, or promote it to call that off")
		}
		l.findUnarrived(ctx, r, append(inPhase(topics, adminapi.PhasePromoted), groupTopics...))
		staying := slices.DeleteFunc(inPhase(topics, adminapi.PhaseMirroring), func(topic *broker.Topic) bool { return slices.Contains(groupTopics, topic) })
		if err := l.findUnforwarded(ctx, r, staying); err != nil || r.refused() {
			return r, err
		}
		l.refreshGroups(ctx)
	}
	defer l.shutGates(topics)()
	ctx = context.WithoutCancel(ctx)
	if len(groupTopics) > 0 {
		err = l.core.Promote(ctx, groupTopics, nil)
	}
	if err == nil && len(topics) > 0 {
		err = l.core.StopMirrors(ctx, topics)
	}
	if err != nil {
		return nil, err
	}
	l.untrack(topics)
	for _, topic := range inPhase(topics, adminapi.PhaseMirroring) {
		if !slices.Contains(groupTopics, topic) {
			r.note(topic, "it was not promoted, so it stays read-only; start resumes it, and promote --force makes it writable")
		}
	}
	return r, nil
}

// findUnarrived refuses to leave a source that has, or may have, messages for topics that are written here.
func (l *link) findUnarrived(ctx context.Context, r *report, topics []*broker.Topic) {
	if len(topics) == 0 {
		return
	}
	// In this order, because a timer that fires in between is then in its queue.
	pending := l.countPending(ctx)
	_, lags, err := l.catchUp(ctx, l.feedsOf(topics...), catchUpTime)
	for _, topic := range topics {
		lag, open := l.unsettled(ctx, l.feedsOf(topic), lags)
		now, held := l.clock.Now(), pending[topic.Name]
		stray, where, _ := lastDirectWrite(l.feedsOf(topic), now)
		switch halt := l.haltOf(topic); {
		case halt != nil: // what the source has stored at those offsets since shows as no lag
			r.refuse(topic, sourceFails, "%v", halt)
		case err != nil:
			r.refuse(topic, sourceFails, "the source cannot be checked: %v; if it is gone for good, add --force", err)
		case lag > 0:
			r.refuse(topic, lagging, "lag: %d messages on the source are not copied yet", lag)
		case open > 0:
			r.refuse(topic, openTransactions, "open transactions: %d on the source, counted by partition", open)
		case !topic.Internal() && stray.UnixMilli() > topic.Mirror.PromotedAt && now.Sub(stray) < defaultQuietPeriod:
			r.refuse(topic, strayProducers, "stray producers: the source took a direct write %.1f s ago (%s); point them at TwinMQ", now.Sub(stray).Seconds(), where)
		case held.Timers+held.Halves > 0:
			r.refuse(topic, stillPending, "the source still holds %d timers and %d half messages; wait for them, or add --force to lose them", held.Timers, held.Halves)
		case held.Uncounted != "":
			r.refuse(topic, stillPending, "the source may hold timers or half messages: %s; add --force once it has none", held.Uncounted)
		}
	}
}

// findUnforwarded refuses to strand the messages that wait here for topics that are written on the source.
func (l *link) findUnforwarded(ctx context.Context, r *report, topics []*broker.Topic) error {
	waiting, err := l.core.DeferredFor(ctx, topics)
	for _, topic := range topics {
		if count := waiting[topic.ID]; count > 0 {
			r.refuse(topic, stillPending, "%d timers, retries or half messages wait here to go to the source; wait for them, or add --force to hold them until the next start", count)
		}
	}
	return err
}
