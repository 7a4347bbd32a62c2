package kafkaapi

import (
	"cmp"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

var (
	shareStart = groupSetting{
		name: "share.auto.offset.reset", documentation: "Where a share group begins on a partition that it has never read.",
		kind: kmsg.ConfigTypeString, byDefault: "latest", allowed: "latest, earliest, or by_duration: and an age such as P2DT12H30M",
		plain: func(text string) (string, bool) {
			text = strings.ToLower(text)
			if _, isAge := parseAge(text); isAge {
				return byDuration + strings.ToUpper(text[len(byDuration):]), true
			}
			return text, text == "latest" || text == "earliest"
		},
	}
	shareDeliveries = numberSetting(
		"share.delivery.count.limit", "How often a record is delivered before it becomes a dead letter.", 5, 1, math.MaxInt16)
	shareHeartbeatInterval = numberSetting(
		"share.heartbeat.interval.ms", "How often a share group's member sends a heartbeat.", 5000, 100, 60_000)
	shareIsolation = choiceSetting(
		"share.isolation.level", "A share group gets only committed records.", kmsg.ConfigTypeString, "read_committed")
	shareLockDuration = numberSetting(
		"share.record.lock.duration.ms", "How long a record stays with one member.", 30_000, 1000, int(broker.MaxInvisibility.Milliseconds()))
	shareRenewal = choiceSetting(
		"share.renew.acknowledge.enable", "Whether a member may renew that time.", kmsg.ConfigTypeBoolean, "true", "false")
	shareSessionTimeout = numberSetting(
		"share.session.timeout.ms", "How long a share group's member may be silent before it is removed.", 45_000, 6000, 1_800_000)
)

const byDuration = "by_duration:"

// ageForm is the part of ISO 8601 that Java's Duration reads. Four digits of days keep the sum from overflowing.
var ageForm = regexp.MustCompile(`^` + byDuration + `p(?:(\d{1,4})d)?(?:t((?:\d{1,6}h)?(?:\d{1,7}m)?(?:\d{1,9}(?:\.\d{1,9})?s)?))?$`)

func parseAge(text string) (age time.Duration, legal bool) {
	parts := ageForm.FindStringSubmatch(strings.ToLower(text))
	if parts == nil || parts[1]+parts[2] == "" {
		return 0, false
	}
	days, _ := time.ParseDuration(cmp.Or(parts[1], "0") + "h")
	rest, _ := time.ParseDuration(cmp.Or(parts[2], "0"))
	return 24*days + rest, true
}

// shareStartOffset follows a value of shareStart.
func (s *Server) shareStartOffset(rule string, queue *broker.Queue) (int64, error) {
	// The end is read first, so that it is not past a record that arrives during a search.
	end := queue.End(broker.ReadCommitted)
	if age, isAge := parseAge(rule); isAge {
		if found, exists, err := queue.OffsetForTimestamp(max(s.clock.Now().Add(-age).UnixMilli(), 0)); exists || err != nil {
			return min(found.Offset, end), err
		}
	} else if rule == "earliest" {
		start, _ := queue.Bounds()
		return start, nil
	} else if rule != "latest" {
		// To take a later release's rule for latest would skip the backlog for good.
		return 0, refuse(kerr.InvalidConfig, "the group's %s is %.100q, which only a newer TwinMQ knows", shareStart.name, rule)
	}
	return end, nil
}
