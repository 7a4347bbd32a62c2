//go:build compat && verify

package foreign

import (
	"strings"
	"testing"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// As TestResumeAfterKill, but the leader of three nodes stays dead.
func TestEcosystemFailover(t *testing.T) {
	harness.SkipOnStock(t)
	forEach(t, allClients, func(t *testing.T, c client) {
		nodes := harness.StartTwinMQGroup(t, "")
		leader := leaderOf(t, nodes)
		var kafka, nameServers []string
		for _, node := range nodes {
			// A Java 5 consumer fails to start if the name server that it picks is dead.
			if kafka = append(kafka, node.KafkaAddr); node != leader {
				nameServers = append(nameServers, node.NamesrvAddr)
			}
		}
		target := harness.Target{KafkaAddr: strings.Join(kafka, ","), NamesrvAddr: strings.Join(nameServers, ";")}
		resumeAfter(t, c, target, func(p producer) {
			probe := fields{"name": p.name, "mode": "", "messages": []message{{Topic: p.createTopic(unique("probe")), Value: []byte("probe")}}}
			leader.Kill()
			// RocketMQ's clients fail their sends until they have a new route. Kafka's retry by themselves.
			if c.rocketMQ {
				p.await("a send to the new leader", func() error { return p.try("send", probe, nil) })
			} else {
				p.call("send", probe, nil)
			}
		})
	})
}
