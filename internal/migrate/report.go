package migrate

import (
	"fmt"
	"slices"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
)

// The kinds of obstacle.
const (
	strayProducers   = "stray-producers"
	lagging          = "lag"
	openTransactions = "open-transactions"
	stillPending     = "pending"
	morePartitions   = "partitions"
	sourceFails      = "source"
)

// report gathers the reply to a step.
type report struct {
	topics []*broker.Topic
	steps  map[string]*adminapi.TopicStep
}

func newReport(topics []*broker.Topic) *report {
	r := &report{topics: topics, steps: map[string]*adminapi.TopicStep{}}
	for _, topic := range topics {
		r.steps[topic.Name] = &adminapi.TopicStep{Topic: topic.Name}
	}
	return r
}

func (r *report) refuse(topic *broker.Topic, kind, format string, arguments ...any) {
	step := r.steps[topic.Name]
	step.Obstacles = append(step.Obstacles, adminapi.Obstacle{Kind: kind, Message: fmt.Sprintf(format, arguments...)})
}

func (r *report) note(topic *broker.Topic, format string, arguments ...any) {
	r.steps[topic.Name].Notes = append(r.steps[topic.Name].Notes, fmt.Sprintf(format, arguments...))
}

func (r *report) refused() bool {
	return slices.ContainsFunc(r.topics, func(topic *broker.Topic) bool { return len(r.steps[topic.Name].Obstacles) > 0 })
}

// step gives each topic the phase that it has now.
func (r *report) step(core *broker.Broker, done bool) adminapi.Step {
	step := adminapi.Step{Done: done, Topics: []adminapi.TopicStep{}}
	for _, topic := range r.topics {
		if now := core.TopicByID(topic.ID); now != nil {
			topic = now
		}
		r.steps[topic.Name].Phase = phaseOf(topic)
		step.Topics = append(step.Topics, *r.steps[topic.Name])
	}
	return step
}
