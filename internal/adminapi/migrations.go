package adminapi

import (
	"net/http"
	"strings"
)

// The operations on migrations.
var (
	ListMigrations = define[Paging, Page[Migration]]("listMigrations", http.MethodGet, "/migrations", "Migrations by name, without their topics and groups")
	StartMigration = define[NewMigration, Migration]("startMigration", http.MethodPost, "/migrations",
		"Mirror topics of another cluster, or change or resume a migration that does")
	GetMigration = define[MigrationPart, Migration]("getMigration", http.MethodGet, "/migrations/{name}",
		"A migration's topics and groups, after a fresh look at its source")
	PromoteMirrors = define[Promotion, Step]("promoteMirrors", http.MethodPost, "/migrations/{name}/promote",
		"Make mirrored topics writable: all of them, or none if one has an obstacle")
	RollBackMirrors = define[Rollback, Step]("rollbackMirrors", http.MethodPost, "/migrations/{name}/rollback",
		"Begin to return promoted topics to the source; each is mirroring again when that is done")
	StopMigration = define[Stop, Step]("stopMigration", http.MethodPost, "/migrations/{name}/stop", "End a migration, or its part in some topics, and keep the data")
	VerifyMirrors = define[MigrationTopics, Verification]("verifyMirrors", http.MethodPost, "/migrations/{name}/verification",
		"Begin to compare mirrors with the source, in place of any comparison under way")
	GetVerification = define[MigrationName, Verification]("getVerification", http.MethodGet, "/migrations/{name}/verification", "The latest comparison")
)

// Source is another cluster, and how to reach it.
type Source struct {
	URL       string `json:"url" jsonschema:"kafka://HOST:PORT or rocketmq://HOST:PORT. More brokers or name servers follow after commas."`
	User      string `json:"user,omitempty" jsonschema:"A SASL user, or RocketMQ's access key."`
	Password  string `json:"password,omitempty" jsonschema:"Its password, or the secret key. It is never shown."`
	Mechanism string `json:"mechanism,omitempty" jsonschema:"For Kafka: scram-sha-256, the default, scram-sha-512 or plain."`
	TLS       bool   `json:"tls,omitempty" jsonschema:"Use TLS. Each of the next three implies it."`
	CA        string `json:"ca,omitempty" jsonschema:"The certificates to trust, in PEM. The default is the system's."`
	Cert      string `json:"cert,omitempty" jsonschema:"A client certificate, in PEM."`
	Key       string `json:"key,omitempty" jsonschema:"Its private key, in PEM. It is never shown."`
}

// NewMigration is all of a migration's settings.
type NewMigration struct {
	Name           string   `json:"name"`
	From           Source   `json:"from"`
	Topics         []string `json:"topics" jsonschema:"Regular expressions, each for a whole name."`
	BytesPerSecond int64    `json:"bytesPerSecond,omitempty" jsonschema:"The most to read from the source. The default is no limit."`
}

// Redacted returns the request as a log may show it.
func (n NewMigration) Redacted() any {
	return map[string]any{"name": n.Name, "from": PublicURL(n.From.URL), "user": n.From.User, "topics": n.Topics, "bytesPerSecond": n.BytesPerSecond}
}

// PublicURL leaves out any user and password, which a source's URL must not have.
func PublicURL(url string) string {
	if at := strings.LastIndexByte(url, '@'); at >= 0 {
		return "…" + url[at:]
	}
	return url
}

// MigrationName names one.
type MigrationName struct {
	Name string `json:"-" path:"name"`
}

// MigrationPart names one, and perhaps one of its topics.
type MigrationPart struct {
	Name  string `json:"-" path:"name"`
	Topic string `json:"topic,omitempty"`
}

// MigrationTopics names some of a migration's topics.
type MigrationTopics struct {
	Name   string   `json:"-" path:"name"`
	Topics []string `json:"topics,omitempty" jsonschema:"The default is all."`
}

// Migration returns the name, which the request's body lacks.
func (m MigrationTopics) Migration() string { return m.Name }

// Promotion asks for topics to take writes.
type Promotion struct {
	MigrationTopics
	DryRun      bool   `json:"dryRun,omitempty"`
	Force       bool   `json:"force,omitempty" jsonschema:"Ask the source nothing, and abort its open transactions here."`
	QuietMillis *int64 `json:"quietMillis,omitempty" jsonschema:"How long the source must have had no direct write: 10000 by default."`
}

// Rollback asks for topics to go back.
type Rollback struct {
	MigrationTopics
	DryRun bool `json:"dryRun,omitempty"`
}

// Stop asks a migration to let go of topics.
type Stop struct {
	MigrationTopics
	Force bool `json:"force,omitempty" jsonschema:"Stop although the source has, or may have, messages for a promoted topic."`
}

// Step is the outcome of a promotion, a rollback or a stop.
type Step struct {
	Done   bool        `json:"done" jsonschema:"False for a dry run, and if any topic has an obstacle."`
	Topics []TopicStep `json:"topics"`
}

// TopicStep is one topic's part in it.
type TopicStep struct {
	Topic     string     `json:"topic"`
	Phase     string     `json:"phase"`
	Obstacles []Obstacle `json:"obstacles,omitempty"`
	Notes     []string   `json:"notes,omitempty"`
}

// Obstacle is why a step is refused.
type Obstacle struct {
	Kind    string `json:"kind" jsonschema:"One of stray-producers, lag, open-transactions, pending, partitions and source. More may be added."`
	Message string `json:"message"`
}

// The phases of a mirrored topic.
const (
	PhaseMirroring   = "mirroring"
	PhasePromoted    = "promoted"
	PhaseRollingBack = "rolling-back"
	PhaseReadOnly    = "stopped"
	PhaseFinished    = "finished"
)

// Migration is a link to a source.
type Migration struct {
	Name           string          `json:"name"`
	From           string          `json:"from"`
	Patterns       []string        `json:"patterns"`
	BytesPerSecond int64           `json:"bytesPerSecond,omitempty"`
	Stopped        bool            `json:"stopped"`
	Problem        string          `json:"problem,omitempty"`
	Topics         []MirroredTopic `json:"topics,omitempty"`
	Groups         []MovingGroup   `json:"groups,omitempty"`
	Findings       []Finding       `json:"findings,omitempty" jsonschema:"The matching topics, and the settings, that are left out."`
}

// MirroredTopic is one of its topics.
type MirroredTopic struct {
	Topic      string   `json:"topic"`
	Phase      string   `json:"phase" jsonschema:"mirroring, promoted or rolling-back; once let go, stopped if read-only and else finished."`
	Partitions int      `json:"partitions"`
	Queues     []string `json:"queues,omitempty" jsonschema:"For RocketMQ, the BROKER:QUEUE of each partition."`
	Messages   int64    `json:"messages" jsonschema:"How many offsets the source holds."`
	Lag        int64    `json:"lag" jsonschema:"How many of those are not copied yet."`
	LagSeconds float64  `json:"lagSeconds" jsonschema:"How old the copy is, in its furthest partition."`
	ToReturn   int64    `json:"toReturn,omitempty" jsonschema:"At most how many messages a rollback has yet to copy to the source."`
	Pending
	OpenTransactions  int    `json:"openTransactions,omitempty"`
	LastDirectWriteAt *Time  `json:"lastDirectWriteAt,omitempty" jsonschema:"When a write was last seen that did not come through TwinMQ."`
	Problem           string `json:"problem,omitempty"`
}

// Pending is what a RocketMQ source still holds back for a topic.
type Pending struct {
	Timers int64 `json:"timers"`
	Halves int64 `json:"halves"`
	// Uncounted is empty if the two are exact.
	Uncounted string `json:"uncounted,omitempty" jsonschema:"Why there may be more timers or half messages."`
}

// MovingGroup is a consumer group with offsets on a migration's topics.
type MovingGroup struct {
	Group   string `json:"group"`
	Side    string `json:"side" jsonschema:"Where it has members: source, twinmq, both or none."`
	InStep  bool   `json:"inStep" jsonschema:"Whether both sides have the same offsets for it."`
	Problem string `json:"problem,omitempty"`
}

// Finding is something that does not move as it is.
type Finding struct {
	Subject string `json:"subject"`
	Blocks  bool   `json:"blocks" jsonschema:"False for a difference that is only worth knowing."`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// Verification is a comparison of mirrors with their source.
type Verification struct {
	ID        string          `json:"id" jsonschema:"Tells it from the one before and after."`
	Done      bool            `json:"done"`
	Remaining int64           `json:"remaining" jsonschema:"About how many offsets are still to be compared."`
	Ranges    []VerifiedRange `json:"ranges" jsonschema:"Filled once it is done."`
}

// VerifiedRange is a run of a partition's offsets that should be the same on both sides.
type VerifiedRange struct {
	Topic      string `json:"topic"`
	Partition  int32  `json:"partition"`
	From       int64  `json:"from"`
	To         int64  `json:"to" jsonschema:"The offset after the range, which ends at its first difference."`
	Source     Digest `json:"source"`
	TwinMQ     Digest `json:"twinmq"`
	Compacted  int64  `json:"compacted,omitempty" jsonschema:"How many messages only one side has compacted away. The digests leave them out."`
	Difference string `json:"difference,omitempty" jsonschema:"The first difference, or why the range could not be compared."`
}

// Digest sums up one side's committed messages in a range.
type Digest struct {
	Count    int64  `json:"count"`
	Checksum string `json:"checksum"`
}
