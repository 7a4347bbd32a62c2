package adminapi

// Cluster is the broker group.
type Cluster struct {
	ID                   string  `json:"id"`
	Name                 string  `json:"name" jsonschema:"The RocketMQ cluster."`
	Nodes                []Node  `json:"nodes"`
	Topics               int     `json:"topics"`
	Partitions           int     `json:"partitions"`
	Groups               int     `json:"groups"`
	Timers               int64   `json:"timers"`
	Halves               int64   `json:"halves" jsonschema:"Half messages that await a verdict, parked ones included."`
	ParkedHalves         int64   `json:"parkedHalves"`
	MessagesInPerSecond  float64 `json:"messagesInPerSecond" jsonschema:"Over the last minute."`
	MessagesOutPerSecond float64 `json:"messagesOutPerSecond" jsonschema:"Over the last minute."`
}

// Node is one process.
type Node struct {
	ID         int32     `json:"id"`
	BrokerName string    `json:"brokerName"`
	Role       string    `json:"role" jsonschema:"alone, leader, follower or learner."`
	Lag        int64     `json:"lag" jsonschema:"The committed entries of the log that it lacks."`
	Rack       string    `json:"rack,omitempty"`
	StartedAt  Time      `json:"startedAt"`
	Flush      string    `json:"flush" jsonschema:"async or sync."`
	DiskUse    float64   `json:"diskUse" jsonschema:"The share of the data directory's disk that is taken, from 0 to 1."`
	Problem    string    `json:"problem,omitempty" jsonschema:"Why it refuses messages now, if it does."`
	Listeners  Listeners `json:"listeners"`
}

// The roles of nodes.
const NodeAlone, NodeLeader, NodeFollower, NodeLearner = "alone", "leader", "follower", "learner"

// When a node syncs its log.
const FlushAsync, FlushSync = "async", "sync"

// Listeners has the HOST:PORT that each listener is bound to, or in a group is reached at, unless it is off.
type Listeners struct {
	Kafka   []string `json:"kafka,omitempty"`
	Namesrv string   `json:"namesrv,omitempty"`
	Broker  string   `json:"broker,omitempty"`
	GRPC    string   `json:"grpc,omitempty"`
	HTTP    string   `json:"http,omitempty"`
	Peer    string   `json:"peer,omitempty"`
}

// NodeName names a node of the group.
type NodeName struct {
	Node int32 `json:"node,omitempty" jsonschema:"A transfer without one chooses the node that is furthest on."`
}

// Removal names the node that is to leave the group.
type Removal struct {
	Node int32 `json:"node"`
}

// TopicName names a topic, in either wire's form.
type TopicName struct {
	Topic string `json:"-" path:"topic"`
}

// TopicQuery selects topics.
type TopicQuery struct {
	Prefix   string `json:"prefix,omitempty"`
	Contains string `json:"contains,omitempty" jsonschema:"A part of the name, in any letter case."`
	Internal bool   `json:"internal,omitempty" jsonschema:"Include the topics of retries, dead letters and checks."`
	Paging
}

// Topic is a topic or a view.
type Topic struct {
	Name                string  `json:"name" jsonschema:"In Kafka's form: RocketMQ's % is a dot."`
	Partitions          int     `json:"partitions"`
	Messages            int64   `json:"messages" jsonschema:"The offsets that it retains, gaps included. A view has its source's."`
	Internal            bool    `json:"internal"`
	ViewOf              string  `json:"viewOf,omitempty"`
	Bytes               int64   `json:"bytes" jsonschema:"What its messages take on disk. A view has none."`
	MessagesInPerSecond float64 `json:"messagesInPerSecond" jsonschema:"Over the last minute."`
}

// TopicDetail adds what a listing leaves out.
type TopicDetail struct {
	Topic
	Readable    bool      `json:"readable"`
	Writable    bool      `json:"writable"`
	ReadQueues  int       `json:"readQueues" jsonschema:"The queues that RocketMQ consumers read."`
	WriteQueues int       `json:"writeQueues" jsonschema:"The queues that RocketMQ producers write."`
	Ordered     bool      `json:"ordered" jsonschema:"RocketMQ's order flag."`
	Settings    []Setting `json:"settings"`
}

// Setting is a topic setting with its effective value.
type Setting struct {
	Name        string `json:"name"`
	Value       string `json:"value"`
	Overridden  bool   `json:"overridden" jsonschema:"Whether the topic sets it itself."`
	Description string `json:"description"`
}

// NewTopic asks for a topic.
type NewTopic struct {
	Name       string            `json:"name"`
	Partitions *int              `json:"partitions,omitempty" jsonschema:"By default --default-partitions, or 1. A view has its source's."`
	Settings   map[string]string `json:"settings,omitempty" jsonschema:"twinmq.view.of, with twinmq.view.tag or twinmq.view.sql, makes a view."`

	ReadQueues  *int  `json:"readQueues,omitempty" jsonschema:"The queues that RocketMQ consumers read; by default partitions. The larger of this and writeQueues is the number of partitions."`
	WriteQueues *int  `json:"writeQueues,omitempty" jsonschema:"The queues that RocketMQ producers write; by default partitions."`
	Readable    *bool `json:"readable,omitempty" jsonschema:"True by default."`
	Writable    *bool `json:"writable,omitempty" jsonschema:"True by default."`
	Ordered     bool  `json:"ordered,omitempty" jsonschema:"RocketMQ's order flag."`
}

// TopicChange is made wholly or not at all.
type TopicChange struct {
	TopicName
	Partitions *int               `json:"partitions,omitempty" jsonschema:"The new number, which cannot be smaller."`
	Settings   map[string]*string `json:"settings,omitempty" jsonschema:"Null restores a default. Settings that are not named stay."`
}

// PartitionQuery pages through a topic's partitions.
type PartitionQuery struct {
	TopicName
	Paging
}

// Partition is a queue.
type Partition struct {
	Partition   int32 `json:"partition"`
	Start       int64 `json:"start" jsonschema:"The first offset that can be read."`
	End         int64 `json:"end" jsonschema:"The offset that the next message gets."`
	LastWriteAt Time  `json:"lastWriteAt,omitempty"`
}

// GroupName names a group, in either wire's form.
type GroupName struct {
	Group string `json:"-" path:"group"`
}

// GroupQuery selects groups.
type GroupQuery struct {
	Prefix   string `json:"prefix,omitempty"`
	Contains string `json:"contains,omitempty" jsonschema:"A part of the name, in any letter case."`
	Paging
}

// GroupSearch is a GroupQuery with more to choose.
type GroupSearch struct {
	GroupQuery
	Topic string `json:"topic,omitempty" jsonschema:"Only those with an offset on this topic."`
	ByLag bool   `json:"byLag,omitempty" jsonschema:"Begin with the one that is furthest behind. Pages may then repeat or skip a group whose lag changes."`
}

// GroupPageQuery pages through a part of one group.
type GroupPageQuery struct {
	GroupName
	Paging
}

// Group is a consumer group.
type Group struct {
	Name     string   `json:"name"`
	Holder   string   `json:"holder,omitempty" jsonschema:"kafka or rocketmq: the wire whose members consume for the group now."`
	Members  int      `json:"members" jsonschema:"Standbys are not counted here."`
	Standbys int      `json:"standbys"`
	Topics   []string `json:"topics" jsonschema:"Those on which it has offsets, or to which a member subscribes."`
	Lag      int64    `json:"lag"`
}

// Member is a connected consumer.
type Member struct {
	ID       string             `json:"id" jsonschema:"Empty for a standby that is turned away until it can take over."`
	Wire     string             `json:"wire" jsonschema:"kafka or rocketmq."`
	Role     string             `json:"role" jsonschema:"active, standby or broadcast."`
	ClientID string             `json:"clientId"`
	Host     string             `json:"host"`
	Filter   string             `json:"filter,omitempty" jsonschema:"The filters in a Kafka member's client id."`
	Topics   []string           `json:"topics,omitempty"`
	Assigned map[string][]int32 `json:"assigned,omitempty" jsonschema:"A Kafka member's partitions by topic. RocketMQ clients do not report theirs."`
}

// The roles of members.
const (
	RoleActive    = "active"
	RoleStandby   = "standby"
	RoleBroadcast = "broadcast"
)

// Offset is a group's place in a partition.
type Offset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed" jsonschema:"Null if the group has none here."`
	End       int64  `json:"end"`
	Lag       int64  `json:"lag" jsonschema:"The retained offsets ahead of the group, less a tail that its filter has skipped, and less those that it has acknowledged one by one."`
	Leased    int64  `json:"leased,omitempty" jsonschema:"Those of them that are leased to a consumer, or wait to be delivered again or in their order."`
}

// Reset moves a group, and creates it if it is new.
type Reset struct {
	GroupName
	Topic     string `json:"topic"`
	Partition *int   `json:"partition,omitempty" jsonschema:"All by default."`
	To        string `json:"to" jsonschema:"start, end, an offset, or an RFC 3339 time for the first message stored then or later."`
	DryRun    bool   `json:"dryRun,omitempty" jsonschema:"Change nothing. This works while Kafka consumers hold the group."`
}

// Moves is the outcome of a Reset.
type Moves struct {
	Items []Move `json:"items"`
}

// Move is a Reset of one partition.
type Move struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      *int64 `json:"from" jsonschema:"Null if the group had no offset here."`
	To        int64  `json:"to"`
	End       int64  `json:"end"`
}
