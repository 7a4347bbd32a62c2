package rocketmq

import "testing"

func TestOffsetTableHasBareObjectsForKeys(t *testing.T) {
	table := OffsetTable{RateName: "consumeTps", Rate: 0.5, Rows: []OffsetRow{{MessageQueue{"b", 0, "t"}, 5}, {MessageQueue{"b", 1, "t"}, 7}}}
	const want = `{"consumeTps":0.5000,"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:5,{"brokerName":"b","queueId":1,"topic":"t"}:7}}`
	if body, err := table.Marshal(); err != nil || string(body) != want {
		t.Errorf("got %s, %v; want %s", body, err, want)
	}
}
