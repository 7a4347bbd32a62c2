package state

import (
	"cmp"
	"maps"
	"slices"
)

// ViewOf is the setting that makes a topic a view, and names its source. It never changes. A view has
// as many queues as its source; they hold groups' offsets and locks, and never a message.
const ViewOf = "twinmq.view.of"

// Source returns the name of the topic that a view reads, or nothing for any other topic.
func (d *Descriptor) Source() string { return d.Settings[ViewOf] }

// Views returns the views of a topic, by name.
func (s *State) Views(source string) []*Topic {
	return slices.SortedFunc(maps.Values(s.views[source]), func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

// SourceQueue returns the queue that holds a queue's messages: itself, unless it is a view's.
func (s *State) SourceQueue(queue *Queue) *Queue {
	if source := queue.Topic.Source(); source != "" {
		return s.Topics[source].queues[queue.Index]
	}
	return queue
}

// indexView goes by the source's name, because a checkpoint may list a view before it.
func (s *State) indexView(topic *Topic) {
	if source := topic.Source(); source != "" {
		if s.views == nil {
			s.views = map[string]map[string]*Topic{}
		}
		put(s.views, source, topic.Name, topic)
	}
}

func (s *State) forgetView(topic *Topic) {
	source := topic.Source()
	if delete(s.views[source], topic.Name); len(s.views[source]) == 0 {
		delete(s.views, source)
	}
}
