package surfacetest

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
)

func TestPromisedTopicSettings(t *testing.T) {
	core := brokertest.Open(t, broker.Options{SegmentSize: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	// A topic lists no view's settings, and a view only the filter that it has.
	var settings []broker.Setting
	for _, spec := range []broker.TopicSpec{
		{Name: "orders"},
		{Name: "tagged", Settings: map[string]string{"twinmq.view.of": "orders", "twinmq.view.tag": "A"}},
		{Name: "selected", Settings: map[string]string{"twinmq.view.of": "orders", "twinmq.view.sql": "a = 1"}},
	} {
		spec.ReadQueues, spec.WriteQueues, spec.Permission = 1, 1, broker.PermissionRead|broker.PermissionWrite
		topic, err := core.CreateTopic(t.Context(), spec, false)
		must(t, err)
		settings = slices.Concat(settings, core.TopicSettings(topic))
	}
	var items []string
	for _, setting := range settings {
		if setting.Default != "" {
			setting.Name += " default " + setting.Default
		}
		items = append(items, setting.Name)
	}
	Promise(t, "topic-settings.txt", items)
}
