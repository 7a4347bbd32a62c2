package kafkaapi

import (
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twinmq/twinmq/internal/broker"
)

func (c *testConn) describeConfigs(version int16, kind kmsg.ConfigResourceType, name string, wanted ...string) (int16, map[string]describedConfig) {
	c.t.Helper()
	resource := call[*kmsg.DescribeConfigsResponse](c, &kmsg.DescribeConfigsRequest{
		Version: version, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: wanted}},
	}).Resources[0]
	configs := map[string]describedConfig{}
	for _, config := range resource.Configs {
		configs[config.Name] = config
	}
	return resource.ErrorCode, configs
}

func TestDescribeTopicConfigs(t *testing.T) {
	server := startServer(t, broker.Options{Retention: time.Hour})
	conn := server.dial()
	expectCode(t, "create", conn.createTopic(newTopicRequest("orders", 1, "retention.ms", "5000")).ErrorCode, nil)
	for _, version := range server.versionsOf(kmsg.DescribeConfigs) {
		_, configs := conn.describeConfigs(version, kmsg.ConfigResourceTypeTopic, "orders")
		own, inherited := configs["retention.ms"], configs["cleanup.policy"]
		for what, right := range map[string]bool{
			"values":        *own.Value == "5000" && *inherited.Value == "delete",
			"default flags": version > 0 || (!own.IsDefault && inherited.IsDefault),
			"sources":       version < 1 || (own.Source == kmsg.ConfigSourceDynamicTopicConfig && inherited.Source == kmsg.ConfigSourceDefaultConfig),
			"synonyms":      version < 1 || (len(own.ConfigSynonyms) == 2 && *own.ConfigSynonyms[1].Value == "3600000"),
			"types":         version < 3 || (own.ConfigType == kmsg.ConfigTypeLong && inherited.ConfigType == kmsg.ConfigTypeList),
			"documentation": version < 3 || *own.Documentation != "",
		} {
			if !right {
				t.Errorf("version %d: wrong %s in %+v and %+v", version, what, own, inherited)
			}
		}
	}
	if _, configs := conn.describeConfigs(4, kmsg.ConfigResourceTypeTopic, "orders", "retention.ms", "unknown"); len(configs) != 1 {
		t.Errorf("asking for one known name got %v", configs)
	}
}

func TestDescribeBrokerConfigs(t *testing.T) {
	conn := startServer(t, broker.Options{Retention: time.Hour, DefaultPartitions: 6, AutoCreateTopics: true}).dial()
	_, configs := conn.describeConfigs(4, kmsg.ConfigResourceTypeBroker, strconv.Itoa(testNodeID))
	for name, want := range map[string]string{"log.retention.ms": "3600000", "num.partitions": "6", "auto.create.topics.enable": "true", "node.id": "7"} {
		if config := configs[name]; config.Value == nil || *config.Value != want || !config.ReadOnly {
			t.Errorf("%s is %+v, want a read-only %s", name, config, want)
		}
	}
	for resource, want := range map[configResource]*kerr.Error{
		{kmsg.ConfigResourceTypeBroker, ""}:         nil,
		{kmsg.ConfigResourceTypeBroker, "8"}:        kerr.InvalidRequest,
		{kmsg.ConfigResourceTypeBrokerLogger, "7"}:  kerr.InvalidRequest,
		{kmsg.ConfigResourceTypeTopic, "missing"}:   kerr.UnknownTopicOrPartition,
		{kmsg.ConfigResourceTypeTopic, "ill|legal"}: kerr.InvalidTopicException,
	} {
		code, configs := conn.describeConfigs(4, resource.kind, resource.name)
		expectCode(t, resource.name, code, want)
		if len(configs) != 0 {
			t.Errorf("%v has the settings %v", resource, configs)
		}
	}
}

func (s *testServer) expectSettings(what string, want map[string]string) {
	s.t.Helper()
	if got := s.broker.Topic("orders").Settings; !maps.Equal(got, want) {
		s.t.Errorf("%s: the settings are %v, want %v", what, got, want)
	}
}

func TestAlterConfigsReplaces(t *testing.T) {
	server := startServer(t, broker.Options{})
	conn := server.dial()
	expectCode(t, "create", conn.createTopic(newTopicRequest("orders", 1, "retention.ms", "5000")).ErrorCode, nil)
	alter := func(version int16, kind kmsg.ConfigResourceType, validateOnly bool, value string) int16 {
		return call[*kmsg.AlterConfigsResponse](conn, &kmsg.AlterConfigsRequest{Version: version, ValidateOnly: validateOnly, Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kind, ResourceName: "orders", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "max.message.bytes", Value: &value}},
		}}}).Resources[0].ErrorCode
	}
	expectCode(t, "validate", alter(2, kmsg.ConfigResourceTypeTopic, true, "100"), nil)
	expectCode(t, "bad value", alter(2, kmsg.ConfigResourceTypeTopic, false, "large"), kerr.InvalidConfig)
	expectCode(t, "broker", alter(2, kmsg.ConfigResourceTypeBroker, false, "100"), kerr.InvalidRequest)
	server.expectSettings("before", map[string]string{"retention.ms": "5000"})
	for _, version := range server.versionsOf(kmsg.AlterConfigs) {
		value := strconv.Itoa(100 + int(version))
		expectCode(t, "alter", alter(version, kmsg.ConfigResourceTypeTopic, false, value), nil)
		server.expectSettings("after", map[string]string{"max.message.bytes": value})
	}
	answer := conn.produceOne(newProduce(9, server.broker.Topic("orders"), 0, batchOf(string(make([]byte, 100)))))
	expectCode(t, "a batch over the new limit", answer.ErrorCode, kerr.MessageTooLarge)
}

func TestIncrementalAlterConfigsMerges(t *testing.T) {
	server := startServer(t, broker.Options{})
	conn := server.dial()
	expectCode(t, "create", conn.createTopic(newTopicRequest("orders", 1, "retention.ms", "5000")).ErrorCode, nil)
	setSize := settingEdit{Name: "max.message.bytes", Value: new("100")}
	dropRetention := settingEdit{Name: "retention.ms", Op: kmsg.IncrementalAlterConfigOpDelete}
	both := map[string]string{"retention.ms": "5000", "max.message.bytes": "100"}
	for i, step := range []struct {
		name     string
		edits    []settingEdit
		want     *kerr.Error
		settings map[string]string
	}{
		{"set", []settingEdit{setSize}, nil, both},
		{"one bad edit", []settingEdit{dropRetention, {Name: "no.such.setting", Value: new("1")}}, kerr.InvalidConfig, both},
		{"repeated name", []settingEdit{dropRetention, dropRetention}, kerr.InvalidRequest, both},
		{"null value", []settingEdit{{Name: "retention.ms"}}, kerr.InvalidConfig, both},
		{"unknown operation", []settingEdit{{Name: "retention.ms", Op: 4, Value: new("1")}}, kerr.InvalidRequest, both},
		{"append to a number", []settingEdit{{Name: "retention.ms", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("1")}}, kerr.InvalidConfig, both},
		{
			"delete and append", []settingEdit{dropRetention, {Name: "cleanup.policy", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("delete")}},
			nil, map[string]string{"max.message.bytes": "100", "cleanup.policy": "delete"},
		},
	} {
		response := call[*kmsg.IncrementalAlterConfigsResponse](conn, &kmsg.IncrementalAlterConfigsRequest{
			Version:   int16(i % 2),
			Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", Configs: step.edits}},
		})
		expectCode(t, step.name, response.Resources[0].ErrorCode, step.want)
		server.expectSettings(step.name, step.settings)
	}
}

func TestListEdits(t *testing.T) {
	settings, defaults := map[string]string{}, map[string]string{"list": "a,b"}
	for _, step := range []struct {
		operation   kmsg.IncrementalAlterConfigOp
		value, want string
	}{
		{kmsg.IncrementalAlterConfigOpAppend, "c, a", "a,b,c"},
		{kmsg.IncrementalAlterConfigOpSubtract, "b,z", "a,c"},
		{kmsg.IncrementalAlterConfigOpSubtract, "c,a", ""},
		{kmsg.IncrementalAlterConfigOpAppend, "d", "d"},
	} {
		if err := applyEdit(settings, settingEdit{Name: "list", Op: step.operation, Value: &step.value}, defaults); err != nil || settings["list"] != step.want {
			t.Errorf("%s %q gave %q and %v, want %q", step.operation, step.value, settings["list"], err, step.want)
		}
	}
}
