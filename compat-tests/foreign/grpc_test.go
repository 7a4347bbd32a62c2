//go:build compat

package foreign

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/compat-tests/harness"
	"github.com/twinmq/twinmq/internal/adminapi"
)

// One process of each client goes through all features, signed in, and Java with the TLS that it defaults to.
func TestGRPC(t *testing.T) {
	harness.SkipOnStock(t)
	forEach(t, grpcClients, func(t *testing.T, c client) {
		broker := harness.StartGuardedTwinMQ(t)
		d := c.startGRPC(t, broker.GRPCAddr, fields{"user": "admin", "password": harness.Password("admin")})
		grpcSimpleConsumer(d)
		grpcDeferrals(d)
		grpcPushConsumers(d, broker)
		grpcOutage(d, func() {
			broker.Kill()
			broker.Start()
		})
		broker.AddUser("reader", "read topic plain", "read group any")
		d.login = fields{"user": "reader", "password": harness.Password("reader")}
		d.produce("plain")
		d.refused("publish", fields{"name": "plain", "topic": "plain", "letter": letter{Body: "no"}}, "reader")
	})
}

func grpcSimpleConsumer(d grpcDriver) {
	d.produce("plain")
	sent := letter{Body: "große Bestellung", Tag: "paid", Keys: []string{"k1", "k2"}, Properties: map[string]string{"amount": "70"}}
	d.publish("plain", letter{Body: "small", Tag: "new", Keys: []string{"k"}, Properties: map[string]string{"amount": "7"}})
	sent.ID, sent.Attempt = d.publish("plain", sent).ID, 1
	for group, filter := range map[string]fields{"by-tag": {"tags": "paid || sent"}, "by-sql": {"sql": "amount > 50"}} {
		d.consume("openSimple", group, "plain", filter)
		got := d.receive(group, sent.Body)[0]
		slices.Sort(got.Keys)
		must(d.t, equal(got, sent))
		lease := fields{"name": group, "id": sent.ID, "seconds": 1}
		d.call("extend", lease, nil)
		must(d.t, equal(d.receive(group, sent.Body)[0].Attempt, 2))
		d.call("ack", lease, nil)
		d.refused("ack", lease, "the lease has ended")
	}
}

func grpcDeferrals(d grpcDriver) {
	d.produce("later")
	d.consume("openSimple", "patient", "later")
	recalled := d.publish("later", letter{Body: "recalled"}, fields{"deliverAt": time.Now().Add(time.Hour).UnixMilli()})
	recall := fields{"name": "later", "topic": "later", "handle": recalled.Handle}
	var id string
	d.call("recall", recall, &id)
	must(d.t, equal(id, recalled.ID))
	d.refused("recall", recall, "cancelled already")

	d.publish("later", letter{Body: "rollback now"}, fields{"verdict": "rollback"})
	d.publish("later", letter{Body: "rollback when asked"}, fields{"verdict": "leave"})
	d.publish("later", letter{Body: "commit when asked"}, fields{"verdict": "leave"})
	d.publish("later", letter{Body: "commit now"}, fields{"verdict": "commit"})
	d.receive("patient", "commit now", "commit when asked")

	due := time.Now().Add(2 * time.Second).Truncate(time.Second)
	d.publish("later", letter{Body: "delayed"}, fields{"deliverAt": due.UnixMilli()})
	if d.receive("patient", "delayed"); time.Now().Before(due) {
		d.t.Errorf("the delayed message came before %v", due)
	}
}

// A listener fails each body that starts with "fail", so that goes to the dead letters after its one retry.
func grpcPushConsumers(d grpcDriver, broker *harness.TwinMQ) {
	d.produce("steps")
	for _, body := range []string{"1", "fail", "2", "3"} {
		d.publish("steps", letter{Body: body, MessageGroup: "order-7"})
	}
	for _, group := range []string{"loose", "strict"} {
		configureGroup(d.t, broker, group, adminapi.GroupSettingsChange{MaxRetries: new(1), BackoffMillis: []int64{1000}, Ordered: group == "strict"})
		d.consume("openPush", group, "steps")
	}
	loose, strict := bodiesOf(d.heard("loose", 5)), d.heard("strict", 5)
	must(d.t, equal(slices.Sorted(slices.Values(loose)), []string{"1", "2", "3", "fail", "fail"}))
	must(d.t, equal(bodiesOf(strict), []string{"1", "fail", "fail", "2", "3"}))
	must(d.t, equal(strict[0].MessageGroup, "order-7"))
	for _, group := range []string{"loose", "strict"} {
		d.consume("openSimple", group+"-undertaker", "%DLQ%"+group)
		must(d.t, equal(d.receive(group+"-undertaker", "fail")[0].ID, strict[1].ID))
	}
}

// grpcOutage keeps its clients open. What was acknowledged stays so, and a lease from before can be settled after.
func grpcOutage(d grpcDriver, outage func()) {
	d.produce("lasting")
	d.consume("openSimple", "survivor", "lasting")
	d.consume("openPush", "listener", "lasting")
	bodies := []string{"acknowledged", "held", "dropped"}
	for _, body := range bodies {
		d.publish("lasting", letter{Body: body})
	}
	before := d.receive("survivor", bodies...)
	d.call("ack", fields{"name": "survivor", "id": before[0].ID}, nil)
	d.heard("listener", len(bodies))

	outage()
	d.insist("extend", fields{"name": "survivor", "id": before[2].ID, "seconds": 1})
	d.call("ack", fields{"name": "survivor", "id": before[1].ID}, nil)
	d.refused("ack", fields{"name": "survivor", "id": before[0].ID}, "the lease has ended")
	must(d.t, equal(d.receive("survivor", "dropped")[0].Attempt, 2))
	d.insist("publish", fields{"name": "lasting", "topic": "lasting", "letter": letter{Body: "after"}})
	d.receive("survivor", "after")
	d.await("the push consumer to go on", func() error {
		return equal(slices.Contains(bodiesOf(d.heard("listener", 0)), "after"), true)
	})
}

// The clients know all nodes, or a proxy that does. Either way they reach a follower or the leader, which dies.
func TestGRPCFailover(t *testing.T) {
	harness.SkipOnStock(t)
	t.Parallel()
	for _, way := range []string{"direct", "proxy"} {
		t.Run(way, func(t *testing.T) {
			nodes := harness.StartTwinMQGroup(t, "")
			leader := leaderOf(t, nodes)
			var followers []string
			for _, node := range nodes {
				if node != leader {
					followers = append(followers, node.GRPCAddr)
				}
			}
			endpoints := strings.Join(append(followers, leader.GRPCAddr), ";")
			if way == "proxy" {
				endpoints = harness.StartProxy(t, "--broker", leader.GRPCAddr, "--broker", followers[0])
			}
			d := javaGRPC.startGRPC(t, endpoints, fields{"plaintext": way == "direct"})
			grpcOutage(d, leader.Kill)
			d.publish("lasting", letter{Body: "commit when asked"}, fields{"verdict": "leave"})
			d.receive("survivor", "commit when asked")
			d.call("close", fields{"name": "survivor"}, nil)
		})
	}
}

func leaderOf(t *testing.T, nodes []*harness.TwinMQ) *harness.TwinMQ {
	t.Helper()
	cluster, err := adminapi.GetCluster.Call(t.Context(), nodes[0].As("admin"), adminapi.Empty{})
	must(t, err)
	leader := slices.IndexFunc(cluster.Nodes, func(node adminapi.Node) bool { return node.Role == adminapi.NodeLeader })
	if leader < 0 {
		t.Fatalf("none of %+v leads", cluster.Nodes)
	}
	return nodes[cluster.Nodes[leader].ID-1]
}

func TestGRPCProxy(t *testing.T) {
	harness.SkipOnStock(t)
	forEach(t, grpcClients[1:], func(t *testing.T, c client) {
		proxy := harness.StartProxy(t, "--broker", harness.StartGuardedTwinMQ(t).GRPCAddr)
		grpcDeferrals(c.startGRPC(t, proxy, fields{"user": "admin", "password": harness.Password("admin")}))
	})
}
