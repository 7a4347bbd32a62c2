package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func TestBadOptionsNameTheirFlag(t *testing.T) {
	good := KafkaClient{BatchBytes: 16 << 10, Compression: "none"}
	for want, spoil := range map[string]func(*Options){
		"--addr":                func(o *Options) { o.Address = "localhost" },
		"--payload":             func(o *Options) { o.Payload = "xml" },
		"--partitions":          func(o *Options) { o.Partitions = 0 },
		"--rounds":              func(o *Options) { o.Rounds = 0 },
		"--messages":            func(o *Options) { o.Messages = maxMessages + 1 },
		"--duration":            func(o *Options) { o.Duration = 0 },
		"--timeout":             func(o *Options) { o.Timeout = -time.Second },
		"--size is 7":           func(o *Options) { o.Size = 7 },
		"--senders is 0":        func(o *Options) { o.Senders = 0 },
		"--in-flight is 0":      func(o *Options) { o.InFlight = 0 },
		"--in-flight is 16384":  func(o *Options) { o.Workload = RocketMQRequests{} },
		"--rate":                func(o *Options) { o.Rate = -1 },
		"--broker-pid":          func(o *Options) { o.BrokerPID = -1 },
		"--compression":         func(o *Options) { o.Workload = KafkaClient{BatchBytes: 1 << 20, Compression: "zip"} },
		"--linger":              func(o *Options) { o.Workload = KafkaClient{BatchBytes: 1 << 20, Compression: "none", Linger: -1} },
		"needs --batch-bytes":   func(o *Options) { o.Size = 16 << 10 },
		"must not exceed 4 GiB": func(o *Options) { o.Senders, o.Size = 100, 8<<10 },
	} {
		options := Defaults(good)
		spoil(&options)
		if err := options.validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	for _, workload := range []Workload{good, KafkaRequests{}, RocketMQRequests{}} {
		if err := Defaults(workload).validate(); err != nil {
			t.Errorf("the defaults of %s: %v", workload.name(), err)
		}
	}
}

func TestChooseMaster(t *testing.T) {
	group := func(name string, id int64) rocketmq.BrokerData {
		return rocketmq.BrokerData{Name: name, Addresses: map[int64]string{id: name + ":10911"}}
	}
	a, b, slave := group("a", 0), group("b", 0), group("c", 1)
	for _, test := range []struct {
		brokers               map[string]rocketmq.BrokerData
		wanted, chosen, fault string
	}{
		{brokers: map[string]rocketmq.BrokerData{"a": a, "c": slave}, chosen: "a"},
		{brokers: map[string]rocketmq.BrokerData{"a": a, "b": b}, wanted: "b", chosen: "b"},
		{brokers: map[string]rocketmq.BrokerData{"a": a, "b": b}, fault: "one of the masters: a, b"},
		{brokers: map[string]rocketmq.BrokerData{"a": a, "c": slave}, wanted: "c", fault: "one of the masters: a"},
		{brokers: map[string]rocketmq.BrokerData{"c": slave}, fault: "no master"},
	} {
		master, err := chooseMaster(rocketmq.ClusterInfo{Brokers: test.brokers}, test.wanted)
		if master.Name != test.chosen || (err != nil && !strings.Contains(err.Error(), test.fault)) {
			t.Errorf("%+v: got %q, %v", test, master.Name, err)
		}
	}
}
