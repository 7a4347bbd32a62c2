// Package adminapi defines the admin API: its operations, their JSON, and a client. The server, the
// commands and the OpenAPI description are all made from these definitions, so they cannot differ.
//
// Routes, JSON names and error codes are promises: add to them, never change them. A request's fields
// are its JSON body for POST and PATCH, and its query otherwise; the one tagged path is in the route.
package adminapi

import (
	"net/http"
	"reflect"
)

// Prefix goes before every route.
const Prefix = "/api/v1"

// BackupPath, after Prefix, answers a GET with a tar stream of the node's store. It is no Operation,
// since it is no JSON.
const BackupPath = "/backup"

// Route is an Operation without its types' parameters.
type Route struct {
	Name, Method, Path, Summary string
	Request, Reply              reflect.Type
}

// HasBody reports whether the request's fields are sent as JSON.
func (r Route) HasBody() bool { return r.Method == http.MethodPost || r.Method == http.MethodPatch }

// Operation is a route that takes a Request and gives a Reply.
type Operation[Request, Reply any] struct{ Route }

// Routes lists every operation.
var Routes []Route

func define[Request, Reply any](name, method, path, summary string) Operation[Request, Reply] {
	route := Route{name, method, path, summary, reflect.TypeFor[Request](), reflect.TypeFor[Reply]()}
	Routes = append(Routes, route)
	return Operation[Request, Reply]{route}
}

// The operations.
var (
	GetOpenAPI   = define[Empty, map[string]any]("getOpenAPI", http.MethodGet, "/openapi.json", "This description")
	GetCluster   = define[Empty, Cluster]("getCluster", http.MethodGet, "/cluster", "The nodes, their health, and totals")
	GetListeners = define[Empty, Listeners]("getListeners", http.MethodGet, "/listeners", "The addresses that this node listens on")
	RemoveNode   = define[Removal, Empty]("removeNode", http.MethodPost, "/cluster/remove", "Take a node out of the group")
	TransferLead = define[NodeName, Empty]("transferLead", http.MethodPost, "/cluster/transfer", "Have another node lead the group")

	ListTopics     = define[TopicQuery, Page[Topic]]("listTopics", http.MethodGet, "/topics", "Topics and views, by name")
	CreateTopic    = define[NewTopic, TopicDetail]("createTopic", http.MethodPost, "/topics", "Create a topic or a view")
	GetTopic       = define[TopicName, TopicDetail]("getTopic", http.MethodGet, "/topics/{topic}", "A topic with its settings")
	AlterTopic     = define[TopicChange, TopicDetail]("alterTopic", http.MethodPatch, "/topics/{topic}", "Add partitions or change settings")
	DeleteTopic    = define[TopicName, Empty]("deleteTopic", http.MethodDelete, "/topics/{topic}", "Delete a topic, its messages and all offsets on it")
	ListPartitions = define[PartitionQuery, Page[Partition]]("listPartitions", http.MethodGet, "/topics/{topic}/partitions", "A topic's partitions")

	ListMessages = define[MessageQuery, Page[Message]]("listMessages", http.MethodGet, "/topics/{topic}/messages",
		"A topic's messages: by partition and offset from a scan, or by store time from the index")
	GetMessage = define[MessageName, Message]("getMessage", http.MethodGet, "/messages/{offsetId}", "The message with an offset id")

	ListGroups  = define[GroupSearch, Page[Group]]("listGroups", http.MethodGet, "/groups", "Consumer groups of both wires, by name")
	GetGroup    = define[GroupName, Group]("getGroup", http.MethodGet, "/groups/{group}", "One group")
	DeleteGroup = define[GroupName, Empty]("deleteGroup", http.MethodDelete, "/groups/{group}", "Delete a group that has no members")
	ListMembers = define[GroupPageQuery, Page[Member]]("listMembers", http.MethodGet, "/groups/{group}/members", "A group's members and standbys")
	ListOffsets = define[GroupPageQuery, Page[Offset]]("listOffsets", http.MethodGet, "/groups/{group}/offsets", "A group's offsets and lag")
	ResetGroup  = define[Reset, Moves]("resetGroup", http.MethodPost, "/groups/{group}/reset", "Move a group's offsets on one topic")

	GetGroupSettings = define[GroupName, GroupSettings]("getGroupSettings", http.MethodGet, "/groups/{group}/settings", "A group's retries and permissions")
	SetGroupSettings = define[GroupSettingsChange, Empty]("setGroupSettings", http.MethodPost, "/groups/{group}/settings",
		"Replace those, and create the group if it is new")
	SeedOffsets = define[Seed, Seeded]("seedOffsets", http.MethodPost, "/groups/{group}/offsets",
		"Give a group without consumers its first offsets on one topic; those that it has stay")

	ListTimers  = define[TimerQuery, Page[Timer]]("listTimers", http.MethodGet, "/timers", "Delayed messages and retries, by due time")
	CancelTimer = define[TimerName, Empty]("cancelTimer", http.MethodPost, "/timers/cancel", "Cancel delayed messages")

	ListHalves   = define[HalfQuery, Page[Half]]("listHalves", http.MethodGet, "/halves", "Half messages that await a verdict, oldest first")
	CommitHalf   = define[HalfName, Empty]("commitHalf", http.MethodPost, "/halves/commit", "Deliver a half message")
	RollbackHalf = define[HalfName, Empty]("rollbackHalf", http.MethodPost, "/halves/rollback", "Drop a half message")

	CountDeadLetters = define[GroupQuery, Page[DeadLetters]]("countDeadLetters", http.MethodGet, "/dead-letters", "The groups that have had dead letters")
	ListDeadLetters  = define[DeadLetterQuery, Page[Message]]("listDeadLetters", http.MethodGet, "/dead-letters/{group}",
		"A group's dead letters that await a redrive")
	Redrive = define[DeadLetterQuery, Page[Place]]("redrive", http.MethodPost, "/dead-letters/{group}/redrive",
		"Send one page of those back to the group; the reply lists the ones that this call sent")

	ListUsers   = define[Paging, Page[User]]("listUsers", http.MethodGet, "/users", "Users, by name")
	CreateUser  = define[NewUser, Empty]("createUser", http.MethodPost, "/users", "Create a user")
	GetUser     = define[UserName, User]("getUser", http.MethodGet, "/users/{user}", "One user")
	AlterUser   = define[UserChange, Empty]("alterUser", http.MethodPatch, "/users/{user}", "Change a user's password or standing")
	DeleteUser  = define[UserName, Empty]("deleteUser", http.MethodDelete, "/users/{user}", "Delete a user, and the rules that name it")
	ListRules   = define[RuleQuery, Page[Rule]]("listRules", http.MethodGet, "/rules", "The rules that give users their rights, by user")
	ChangeRules = define[RuleChange, Empty]("changeRules", http.MethodPost, "/rules", "Remove and add rules")

	ListQuotas = define[Paging, Page[Quota]]("listQuotas", http.MethodGet, "/quotas", "Byte-rate quotas, by user and client id")
	SetQuota   = define[Quota, Empty]("setQuota", http.MethodPost, "/quotas", "Set or remove a quota's rates; one that is left out stays")
)

// Empty is a request or a reply with nothing to say.
type Empty struct{}

// The sizes of a page.
const DefaultLimit, MaxLimit = 100, 1000

// Paging is the part of a request that picks a page.
type Paging struct {
	Cursor string `json:"cursor,omitempty" jsonschema:"The next of the page before, whose other parameters must be repeated."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The most items to return: 100 by default, and up to 1000."`
}

// Pager lets Pages turn the pages of any request that embeds a Paging.
func (p *Paging) Pager() *Paging { return p }

// Page is a part of a listing.
type Page[Item any] struct {
	Items     []Item `json:"items"`
	Next      string `json:"next,omitempty" jsonschema:"The cursor of the next page. Only its absence ends a listing: a page may be short or empty."`
	Remaining int64  `json:"remaining,omitempty" jsonschema:"In a scan of messages, at most how many offsets are still to be looked at."`
	Total     int    `json:"total,omitempty" jsonschema:"How many items all pages have. Listings of messages, timers and half messages leave out this and the next two."`
	Before    int    `json:"before,omitempty" jsonschema:"How many of those are on earlier pages."`
	Previous  string `json:"previous,omitempty" jsonschema:"The cursor of the page before."`
}

// Error is the body of every reply whose status is not 200.
type Error struct {
	Code    string `json:"code" jsonschema:"A stable name for the kind of failure. More may be added."`
	Message string `json:"message" jsonschema:"The cause and what to do next, for people."`
	// Untried is set if the request was not begun and may soon succeed. It travels as the header Retry-After.
	Untried bool `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// The codes of errors.
const (
	CodeInvalidRequest   = "invalid-request"
	CodeInvalidFilter    = "invalid-filter"
	CodeInvalidSetting   = "invalid-setting"
	CodeNotAuthenticated = "not-authenticated"
	CodeNotAuthorized    = "not-authorized"
	CodeNotPermitted     = "not-permitted"
	CodeCrossSite        = "cross-site"
	CodeUnknownHost      = "unknown-host"
	CodeUnknownRoute     = "unknown-route"
	CodeUnknownTopic     = "unknown-topic"
	CodeUnknownPartition = "unknown-partition"
	CodeUnknownGroup     = "unknown-group"
	CodeUnknownMessage   = "unknown-message"
	CodeUnknownUser      = "unknown-user"
	CodeUserExists       = "user-exists"
	CodeUnknownMigration = "unknown-migration"
	CodeTopicMirrored    = "topic-mirrored"
	CodeSourceFails      = "source-fails"
	CodeWrongMethod      = "wrong-method"
	CodeTopicExists      = "topic-exists"
	CodeTopicHasViews    = "topic-has-views"
	CodeGroupActive      = "group-active"
	CodeNotPending       = "not-pending"
	CodeClusterRefuses   = "cluster-refuses"
	CodeLimitReached     = "limit-reached"
	CodeTooLarge         = "too-large"
	CodeNotJSON          = "not-json"
	CodeInternal         = "internal"
	CodeUnavailable      = "unavailable"
)

// Statuses has the HTTP status of each code.
var Statuses = map[string]int{
	CodeInvalidRequest:   http.StatusBadRequest,
	CodeInvalidFilter:    http.StatusBadRequest,
	CodeInvalidSetting:   http.StatusBadRequest,
	CodeNotAuthenticated: http.StatusUnauthorized,
	CodeNotAuthorized:    http.StatusForbidden,
	CodeNotPermitted:     http.StatusForbidden,
	CodeCrossSite:        http.StatusForbidden,
	CodeUnknownHost:      http.StatusForbidden,
	CodeUnknownRoute:     http.StatusNotFound,
	CodeUnknownTopic:     http.StatusNotFound,
	CodeUnknownPartition: http.StatusNotFound,
	CodeUnknownGroup:     http.StatusNotFound,
	CodeUnknownMessage:   http.StatusNotFound,
	CodeUnknownUser:      http.StatusNotFound,
	CodeUserExists:       http.StatusConflict,
	CodeUnknownMigration: http.StatusNotFound,
	CodeTopicMirrored:    http.StatusConflict,
	CodeSourceFails:      http.StatusBadGateway,
	CodeWrongMethod:      http.StatusMethodNotAllowed,
	CodeTopicExists:      http.StatusConflict,
	CodeTopicHasViews:    http.StatusConflict,
	CodeGroupActive:      http.StatusConflict,
	CodeNotPending:       http.StatusConflict,
	CodeClusterRefuses:   http.StatusConflict,
	CodeLimitReached:     http.StatusConflict,
	CodeTooLarge:         http.StatusRequestEntityTooLarge,
	CodeNotJSON:          http.StatusUnsupportedMediaType,
	CodeInternal:         http.StatusInternalServerError,
	CodeUnavailable:      http.StatusServiceUnavailable,
}
