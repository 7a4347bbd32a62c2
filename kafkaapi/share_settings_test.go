package kafkaapi

import (
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
)

func TestGroupSettingsBelongToAFormatLevel(t *testing.T) {
	var names []string
	for _, setting := range groupSettings {
		names = append(names, setting.name)
	}
	brokertest.CheckLevels(t, "group settings", names, strings.Fields(`
		consumer.heartbeat.interval.ms consumer.session.timeout.ms share.auto.offset.reset share.delivery.count.limit share.heartbeat.interval.ms
		share.isolation.level share.record.lock.duration.ms share.renew.acknowledge.enable share.session.timeout.ms`))
}

func TestAShareGroupDoesNotBeginByAnUnknownRule(t *testing.T) {
	t.Parallel()
	queue := startServer(t, broker.Options{}).addTopic("orders", 1).Queues[0]
	if offset, err := new(Server).shareStartOffset("by_size:1G", queue); err == nil || !strings.Contains(err.Error(), "by_size:1G") {
		t.Fatalf("it begins at %d: %v", offset, err)
	}
}
