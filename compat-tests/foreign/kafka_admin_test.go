//go:build compat

package foreign

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// The real Kafka answers a change before its metadata shows it, so what follows a change is awaited.
func TestKafkaAdminClient(t *testing.T) {
	t.Parallel()
	target := javaKafka.broker(t)
	for name, scenario := range map[string]func(*driver){
		"cluster":  func(d *driver) { administerCluster(d, target.KafkaAddr) },
		"topics":   administerTopics,
		"settings": administerSettings,
		"offsets":  administerOffsets,
		"groups":   administerGroups,
	} {
		t.Run(name, func(t *testing.T) { scenario(javaKafka.start(t, target)) })
	}
}

func administerCluster(d *driver, address string) {
	var cluster struct {
		ID         string
		Controller int
		Nodes      map[int]string
	}
	d.call("describeCluster", fields{}, &cluster)
	must(d.t, equal(cluster.Nodes, map[int]string{1: address}))
	if cluster.Controller != 1 || len(cluster.ID) != len("MkU3OEVBNTcwNTJENDM2Qk") {
		d.t.Errorf("described as %+v", cluster)
	}
}

func awaitListed(d *driver, command, name string, want bool) {
	d.t.Helper()
	d.await(fmt.Sprintf("%s to show %s: %v", command, name, want), func() error {
		var names []string
		d.call(command, fields{}, &names)
		return equal(slices.Contains(names, name), want)
	})
}

func administerTopics(d *driver) {
	type layout struct{ Leaders, Replicas []int }
	var before, after struct{ ID string }
	topic := unique("administered")
	named := fields{"topic": topic}
	create := fields{"topic": topic, "partitions": 2, "replicas": -1}

	d.call("createTopic", fields{"topic": topic, "partitions": 2, "replicas": 1, "validateOnly": true}, nil)
	d.refused("describeTopic", named, "UnknownTopicOrPartitionException")
	d.refused("createTopic", fields{"topic": "no spaces", "partitions": 1, "replicas": 1}, "InvalidTopicException")
	d.refused("createTopic", fields{"topic": topic, "partitions": 0, "replicas": 1}, "InvalidPartitionsException")
	d.call("createTopic", create, nil)
	d.refused("createTopic", create, "TopicExistsException")
	awaitListed(d, "listTopics", topic, true)
	awaitResult(d, "describeTopic", named, layout{[]int{1, 1}, []int{1, 1}})
	d.call("describeTopic", named, &before)

	d.call("growTopic", fields{"topic": topic, "partitions": 3}, nil)
	awaitResult(d, "describeTopic", named, layout{[]int{1, 1, 1}, []int{1, 1, 1}})
	d.refused("growTopic", fields{"topic": topic, "partitions": 2}, "InvalidPartitionsException")
	d.openProducer("none").send(message{Topic: topic, Value: []byte("goes with its topic")})

	d.call("deleteTopic", named, nil)
	awaitListed(d, "listTopics", topic, false)
	d.refused("deleteTopic", named, "UnknownTopicOrPartitionException")
	d.call("createTopic", create, nil)
	awaitResult(d, "describeTopic", named, layout{[]int{1, 1}, []int{1, 1}})
	awaitResult(d, "listOffset", fields{"topic": topic, "partition": 0, "at": "end"}, 0)
	if d.call("describeTopic", named, &after); after == before {
		d.t.Errorf("a new topic got its predecessor's id %s", after.ID)
	}
}

func administerSettings(d *driver) {
	type setting struct {
		Value      string
		Overridden bool
	}
	topic := unique("configured")
	awaitSetting := func(name string, want setting) {
		d.t.Helper()
		d.await(name, func() error {
			var settings map[string]setting
			if err := d.try("describeSettings", fields{"topic": topic}, &settings); err != nil {
				return err
			}
			return equal(settings[name], want)
		})
	}
	d.call("createTopic", fields{"topic": topic, "partitions": 1, "replicas": 1, "settings": fields{"max.message.bytes": "1000"}}, nil)
	awaitSetting("max.message.bytes", setting{"1000", true})
	awaitSetting("message.timestamp.type", setting{"CreateTime", false})
	p := d.openProducer("none")
	large := message{Topic: topic, Value: compressible, Timestamp: 1}
	d.refused("send", fields{"name": p.name, "messages": []message{large}}, "RecordTooLargeException")

	d.refused("alterSetting", fields{"topic": topic, "setting": "no.such.setting", "value": "1"}, "InvalidConfigurationException")
	d.refused("alterSetting", fields{"topic": topic, "setting": "max.message.bytes", "value": "many"}, "InvalidConfigurationException")
	d.call("alterSetting", fields{"topic": topic, "setting": "message.timestamp.type", "value": "LogAppendTime"}, nil)
	awaitSetting("message.timestamp.type", setting{"LogAppendTime", true})
	awaitSetting("max.message.bytes", setting{"1000", true})
	d.call("alterSetting", fields{"topic": topic, "setting": "max.message.bytes", "value": nil}, nil)
	awaitSetting("max.message.bytes", setting{"1048588", false})

	before := time.Now().UnixMilli()
	sent := d.openProducer("none").send(large)
	sent[0].Timestamp = 0
	got := d.openConsumer(subscription{topic: topic}).expect(sent)[0]
	if got.Offset != 0 || got.Timestamp < before || got.Timestamp > time.Now().UnixMilli() {
		d.t.Errorf("got %s, want offset 0 and the broker's time, from %d on", got.describe(), before)
	}
}

func administerOffsets(d *driver) {
	topic := d.createTopic(unique("timed"))
	base := time.Now().Add(-time.Minute).UnixMilli()
	var records []message
	for _, delay := range []int64{100, 400, 200, 300} {
		records = append(records, message{Topic: topic, Value: compressible[:500], Timestamp: base + delay})
	}
	d.openProducer("gzip").send(records...)
	for _, each := range []struct {
		at          string
		delay, want int64
	}{
		{"start", 0, 0}, {"end", 0, 4}, {"maxTimestamp", 0, 1},
		{"time", 0, 0}, {"time", 100, 0}, {"time", 200, 1}, {"time", 400, 1}, {"time", 401, -1},
	} {
		var got int64
		d.call("listOffset", fields{"topic": topic, "partition": 0, "at": each.at, "timestamp": base + each.delay}, &got)
		if got != each.want {
			d.t.Errorf("offset at %s +%d ms is %d, want %d", each.at, each.delay, got, each.want)
		}
	}
}

func administerGroups(d *driver) {
	type member struct {
		Client     string
		Partitions []int
	}
	type description struct {
		State, Assignor string
		Members         []member
	}
	topic := d.createTopic(unique("grouped"))
	sent := d.openProducer("none").send(wave(topic, "read")...)
	c := d.openConsumer(subscription{topic: topic})
	d.awaitCommitted(c.group, sent)
	named := fields{"group": c.group}
	rewind := fields{"group": c.group, "topic": topic, "partition": 0, "offset": 3}
	forget := fields{"group": c.group, "topic": topic, "partition": 1}
	offsets := fields{"group": c.group, "topic": topic, "partitions": partitions}

	awaitListed(d, "listGroups", c.group, true)
	awaitResult(d, "describeGroup", named, description{"Stable", "range", []member{{c.name, []int{0, 1, 2, 3}}}})
	d.refused("deleteGroup", named, "GroupNotEmptyException")
	d.refused("alterOffset", rewind, "UnknownMemberIdException")
	d.refused("deleteOffset", forget, "GroupSubscribedToTopicException")

	c.close()
	awaitResult(d, "describeGroup", named, description{"Empty", "", []member{}})
	d.call("alterOffset", rewind, nil)
	d.call("deleteOffset", forget, nil)
	awaitResult(d, "committed", offsets, []int64{3, -1, 5, 5})
	c = d.openConsumer(c.subscription)
	c.expect(only(sent, func(m message) bool { return m.Partition == 0 && m.Offset >= 3 || m.Partition == 1 }))
	c.close()

	d.call("deleteGroup", named, nil)
	awaitListed(d, "listGroups", c.group, false)
	awaitResult(d, "committed", offsets, []int64{-1, -1, -1, -1})
	d.refused("describeGroup", named, "GroupIdNotFoundException")
	d.refused("deleteGroup", named, "GroupIdNotFoundException")
}
