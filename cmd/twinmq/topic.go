package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
)

// The settings that make a view.
const viewOf, viewTag, viewSQL = "twinmq.view.of", "twinmq.view.tag", "twinmq.view.sql"

func newTopicCommand(s *server) *cobra.Command {
	return newFamily(s, "topic", "List, create, change and delete topics and views", `  twinmq topic create orders --partitions 8
  twinmq topic list`, topicList(), topicCreate(), topicDescribe(), topicAlter(), topicDelete())
}

var topicLayout = layout[adminapi.Topic]{"TOPIC PARTITIONS MESSAGES VIEW-OF", func(topic adminapi.Topic) []any {
	if topic.ViewOf != "" {
		return []any{topic.Name, topic.Partitions, "", topic.ViewOf}
	}
	return []any{topic.Name, topic.Partitions, topic.Messages, ""}
}}

func topicList() action {
	var internal bool
	return action{
		use: "list [PREFIX]", aliases: []string{"ls"}, short: "List topics and views",
		example: `  twinmq topic list
  twinmq topic list .DLQ. --internal --output json`,
		flags: func(flags *pflag.FlagSet) {
			defineSwitch(flags, &internal, "internal", false, "also list the topics of retries, dead letters and checks")
		},
		run: func(a *admin, arguments []string) error {
			topics, err := adminapi.All(a.ctx, a.api, adminapi.ListTopics, adminapi.TopicQuery{Prefix: first(arguments), Internal: internal})
			if err != nil {
				return err
			}
			return topicLayout.print(a, topics, "no topics found; 'twinmq topic create' makes one")
		},
	}
}

// topicFlags are what create and alter share.
type topicFlags struct {
	partitions *int
	set        []string
	tag, sql   string
}

func (t *topicFlags) define(flags *pflag.FlagSet, partitionsUsage string) {
	define(flags, &t.partitions, optional(atLeast(1)), "partitions,p", "N", "", partitionsUsage)
	flags.StringArrayVar(&t.set, "set", nil, "a setting, as `NAME=VALUE`; can repeat")
	define(flags, &t.tag, parseText, "tag", "TAGS", "", "the tags that a view shows, such as 'A||B'")
	define(flags, &t.sql, parseText, "sql", "CONDITION", "", "the SQL92 condition that a view's messages meet")
}

func (t *topicFlags) settings() (map[string]string, error) {
	settings := map[string]string{}
	for name, text := range map[string]string{viewTag: t.tag, viewSQL: t.sql} {
		if text != "" {
			settings[name] = text
		}
	}
	for _, pair := range t.set {
		name, text, found := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if !found || name == "" {
			return nil, fmt.Errorf("--set %q: want NAME=VALUE, such as retention.ms=86400000", pair)
		}
		if _, repeated := settings[name]; repeated {
			return nil, fmt.Errorf("the setting %s is given twice", name)
		}
		settings[name] = text
	}
	return settings, nil
}

func topicCreate() action {
	var shared topicFlags
	var source string
	var ifNotExists bool
	return action{
		use: "create NAME", short: "Create a topic or a view",
		example: `  twinmq topic create orders --partitions 8 --set retention.ms=86400000
  twinmq topic create orders.eu --view-of orders --sql "region = 'eu'"`,
		flags: func(flags *pflag.FlagSet) {
			shared.define(flags, "how many partitions it has (default: the broker's --default-partitions, or 1)")
			define(flags, &source, parseText, "view-of", "TOPIC", "", "make a read-only view of this topic, with --tag or --sql")
			defineSwitch(flags, &ifNotExists, "if-not-exists", false, "succeed if the name is taken, and leave that topic as it is")
		},
		run: func(a *admin, arguments []string) error {
			settings, err := shared.settings()
			if err != nil {
				return err
			}
			if source != "" {
				settings[viewOf] = strings.ReplaceAll(source, "%", ".")
			}
			switch _, isView := settings[viewOf]; {
			case isView && shared.partitions != nil:
				return errors.New("a view has its source's partitions; leave out --partitions")
			case isView == (settings[viewTag]+settings[viewSQL] == ""):
				return errors.New("a view needs --view-of and one of --tag and --sql")
			}
			topic, err := adminapi.CreateTopic.Call(a.ctx, a.api, adminapi.NewTopic{Name: arguments[0], Partitions: shared.partitions, Settings: settings})
			outcome := "created topic %s with %s"
			if ifNotExists && isRefusal(err, adminapi.CodeTopicExists) {
				outcome = "topic %s exists already, with %s"
				topic, err = adminapi.GetTopic.Call(a.ctx, a.api, adminapi.TopicName{Topic: arguments[0]})
			}
			if err != nil {
				return err
			}
			return a.done(topic, outcome, topic.Name, counted(topic.Partitions, "partition"))
		},
	}
}

var partitionLayout = layout[adminapi.Partition]{"PARTITION START END LAST-WRITE", func(partition adminapi.Partition) []any {
	return []any{partition.Partition, partition.Start, partition.End, partition.LastWriteAt}
}}

var settingLayout = layout[adminapi.Setting]{"SETTING SOURCE VALUE", func(setting adminapi.Setting) []any {
	if setting.Overridden {
		return []any{setting.Name, "topic", setting.Value}
	}
	return []any{setting.Name, "default", setting.Value}
}}

type describedTopic struct {
	adminapi.TopicDetail
	Offsets []adminapi.Partition `json:"offsets"`
}

func topicDescribe() action {
	var all bool
	return action{
		use: "describe TOPIC", short: "Show a topic's settings and partitions",
		example: `  twinmq topic describe orders
  twinmq topic describe orders --all-settings`,
		flags: func(flags *pflag.FlagSet) {
			defineSwitch(flags, &all, "all-settings,a", false, "also show the settings that are at their defaults, as JSON always does")
		},
		run: func(a *admin, arguments []string) error {
			name := adminapi.TopicName{Topic: arguments[0]}
			topic, err := adminapi.GetTopic.Call(a.ctx, a.api, name)
			if err != nil {
				return err
			}
			partitions, err := adminapi.All(a.ctx, a.api, adminapi.ListPartitions, adminapi.PartitionQuery{TopicName: name})
			if err != nil {
				return err
			}
			if a.asJSON() {
				return a.printJSON(describedTopic{topic, partitions})
			}
			settings := slices.DeleteFunc(topic.Settings, func(setting adminapi.Setting) bool {
				usual := setting.Name == "retention.ms" || setting.Name == "cleanup.policy"
				return !all && !usual && !setting.Overridden
			})
			return a.printTables(summaryOf(topic), settingLayout.table(settings), partitionLayout.table(partitions))
		},
	}
}

func summaryOf(topic adminapi.TopicDetail) *table {
	var summary table
	summary.add("Topic", topic.Name)
	if inRocketMQ := strings.ReplaceAll(topic.Name, ".", "%"); inRocketMQ != topic.Name {
		summary.add("In RocketMQ", inRocketMQ)
	}
	if topic.ViewOf != "" {
		summary.add("View of", topic.ViewOf)
	} else {
		summary.add("Messages", topic.Messages)
	}
	summary.add("Partitions", topic.Partitions)
	access := map[[2]bool]string{{true, true}: "read and write", {true, false}: "read only", {false, true}: "write only", {false, false}: "none"}
	summary.add("Access", access[[2]bool{topic.Readable, topic.Writable}])
	return &summary
}

func topicAlter() action {
	var shared topicFlags
	var unset []string
	return action{
		use: "alter TOPIC", short: "Add partitions, or change settings or a view's filter", destroys: true,
		long: `Add partitions, or change settings or a view's filter, all at once or not at all.
It asks first if the change may delete messages that are stored now.`,
		example: `  twinmq topic alter orders --partitions 16
  twinmq topic alter orders --set retention.ms=-1 --unset max.message.bytes
  twinmq topic alter orders.eu --tag 'Paid||Shipped'`,
		flags: func(flags *pflag.FlagSet) {
			shared.define(flags, "grow to this many; keys then go to other partitions than before")
			flags.StringArrayVar(&unset, "unset", nil, "restore the default of the setting `NAME`; can repeat")
		},
		run: func(a *admin, arguments []string) error {
			change := adminapi.TopicChange{TopicName: adminapi.TopicName{Topic: arguments[0]}, Partitions: shared.partitions}
			settings, err := shared.settings()
			if err != nil {
				return err
			}
			if len(settings)+len(unset) == 0 && change.Partitions == nil {
				return errors.New("say what to change with --partitions, --set, --unset, --tag or --sql")
			}
			topic, err := adminapi.GetTopic.Call(a.ctx, a.api, change.TopicName)
			if err != nil {
				return err
			}
			if change.Settings, err = settingChanges(topic, settings, unset); err != nil {
				return err
			}
			if name := shortensRetention(topic, change.Settings); name != "" {
				if err := a.confirm("change %s, which may delete some of the %s of %s", name, counted(topic.Messages, "message"), topic.Name); err != nil {
					return err
				}
			}
			if topic, err = adminapi.AlterTopic.Call(a.ctx, a.api, change); err != nil {
				return err
			}
			return a.done(topic, "altered topic %s", topic.Name)
		},
	}
}

func settingChanges(topic adminapi.TopicDetail, set map[string]string, unset []string) (map[string]*string, error) {
	changes := map[string]*string{}
	for _, setting := range topic.Settings {
		// A view's new filter takes the place of its old one, of either kind.
		if set[viewTag]+set[viewSQL] != "" && (setting.Name == viewTag || setting.Name == viewSQL) {
			changes[setting.Name] = nil
		}
	}
	for _, name := range unset {
		if _, both := set[name]; both {
			return nil, fmt.Errorf("give %s to either --set or --unset", name)
		}
		changes[name] = nil
	}
	for name, text := range set {
		changes[name] = &text
	}
	return changes, nil
}

// shortensRetention returns the name of a setting whose change may delete a topic's messages, if there is one.
func shortensRetention(topic adminapi.TopicDetail, changes map[string]*string) string {
	compacted := slices.ContainsFunc(topic.Settings, func(setting adminapi.Setting) bool {
		return setting.Name == "cleanup.policy" && strings.Contains(setting.Value, "compact")
	})
	for _, setting := range topic.Settings {
		after, changed := changes[setting.Name]
		if !changed || topic.Messages == 0 || topic.ViewOf != "" || after == nil && !setting.Overridden {
			continue
		}
		switch setting.Name {
		case "cleanup.policy":
			if after == nil || *after != setting.Value {
				return setting.Name
			}
		case "retention.ms", "retention.bytes":
			if mayLower(setting.Value, after) {
				return setting.Name
			}
		case "min.compaction.lag.ms", "delete.retention.ms":
			if compacted && mayLower(setting.Value, after) {
				return setting.Name
			}
		}
	}
	return ""
}

// mayLower reads a limit as the broker does, to which -1 is none. What nil restores is not known here.
func mayLower(before string, after *string) bool {
	if after == nil {
		return true
	}
	old, _ := strconv.ParseInt(strings.TrimSpace(before), 10, 64) // the broker has accepted it
	limit, err := strconv.ParseInt(strings.TrimSpace(*after), 10, 64)
	return err == nil && limit >= 0 && (old < 0 || limit < old)
}

// describeLoss also names the pending messages that go with a topic, which its count leaves out.
func describeLoss(a *admin, topic adminapi.Topic) (string, error) {
	loss, one := fmt.Sprintf("topic %s with %s", topic.Name, counted(topic.Messages, "message")), adminapi.Paging{Limit: 1}
	if a.yes {
		return loss, nil
	}
	timers, err := adminapi.ListTimers.Call(a.ctx, a.api, adminapi.TimerQuery{Topic: topic.Name, Paging: one})
	if err != nil {
		return "", err
	}
	if len(timers.Items) > 0 {
		loss += " and its delayed messages"
	} else if timers.Next != "" { // other topics have too many to look through
		loss += " and any delayed messages"
	}
	halves, err := adminapi.ListHalves.Call(a.ctx, a.api, adminapi.HalfQuery{Topic: topic.Name, Paging: one})
	if len(halves.Items) > 0 {
		loss += " and its unsettled half messages"
	}
	return loss, err
}

// checkViewsGoToo finds what the broker would refuse only after the topics before it are gone.
func checkViewsGoToo(a *admin, doomed []adminapi.Topic) error {
	names := map[string]bool{}
	for _, topic := range doomed {
		names[topic.Name] = true
	}
	all, err := adminapi.All(a.ctx, a.api, adminapi.ListTopics, adminapi.TopicQuery{Internal: true})
	for _, topic := range all {
		if names[topic.ViewOf] && !names[topic.Name] {
			return fmt.Errorf("topic %s has views, such as %s, so nothing was deleted; name them too, or delete those first", topic.ViewOf, topic.Name)
		}
	}
	return err
}

func topicDelete() action {
	return action{
		use: "delete TOPIC...", aliases: []string{"rm"}, short: "Delete topics with their messages, pending ones too, and all offsets", destroys: true,
		example: `  twinmq topic delete orders
  twinmq topic delete orders.eu orders --yes`,
		run: func(a *admin, arguments []string) error {
			var topics []adminapi.Topic
			var losses []string
			for _, name := range arguments {
				topic, err := adminapi.GetTopic.Call(a.ctx, a.api, adminapi.TopicName{Topic: name})
				switch {
				case err != nil:
					return err
				case slices.ContainsFunc(topics, func(other adminapi.Topic) bool { return other.Name == topic.Name }):
				case topic.ViewOf != "": // it must go before its source
					topics, losses = slices.Insert(topics, 0, topic.Topic), append(losses, "view "+topic.Name)
				default:
					loss, err := describeLoss(a, topic.Topic)
					if err != nil {
						return err
					}
					topics, losses = append(topics, topic.Topic), append(losses, loss)
				}
			}
			if err := checkViewsGoToo(a, topics); err != nil {
				return err
			}
			if err := a.confirm("delete %s", strings.Join(losses, ", ")); err != nil {
				return err
			}
			return changeEach(a, topics, func(topic adminapi.Topic) (string, error) {
				_, err := adminapi.DeleteTopic.Call(a.ctx, a.api, adminapi.TopicName{Topic: topic.Name})
				return "deleted topic " + topic.Name, err
			})
		},
	}
}
