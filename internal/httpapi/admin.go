package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/auth"
	"github.com/twinmq/twinmq/internal/migrate"
	"github.com/twinmq/twinmq/internal/transport"
)

const (
	maxBodyBytes = 1 << 20
	// maxRequests bounds the memory of pages that are being made or sent.
	maxRequests  = 32
	replyTimeout = 2 * time.Minute
)

// ConsumerSource is a front end that has consumers.
type ConsumerSource interface {
	Consumers(group string) []broker.Consumer
}

// GroupMover commits a reset and makes a wire's running consumers follow it.
type GroupMover interface {
	MoveGroup(ctx context.Context, group string, topic *broker.Topic, targets []broker.GroupOffset) error
}

// Backend is what the admin API serves.
type Backend struct {
	Broker                  *broker.Broker
	ClusterName, BrokerName string
	Listeners               adminapi.Listeners
	Sources                 []ConsumerSource
	// Migrations is nil on a node that does not lead.
	Migrations  *migrate.Manager
	Connections func() transport.Counts
	// Mover is nil if no consumer can follow a reset.
	Mover GroupMover
	// DialLeader is set on a follower that has a leader.
	DialLeader func(context.Context, transport.Origin) (net.Conn, error)
}

// admin routes the admin API.
type admin struct {
	logger        *slog.Logger
	slots, logins chan struct{}
	// methods is by path.
	methods map[string][]string
	mux     *http.ServeMux

	// mu is shared while an operation uses the backend, and never while it waits for its client.
	mu      sync.RWMutex
	backend *Backend
	// absence is the answer while there is no backend.
	absence *adminapi.Error
	serving context.Context
	stop    context.CancelFunc
	// A backup does not hold mu, which would keep a new leader waiting. copying counts it.
	backingUp sync.Mutex
	copying   sync.WaitGroup
}

func newAdmin(options Options) *admin {
	a := &admin{logger: options.Logger, slots: make(chan struct{}, maxRequests), methods: map[string][]string{}, mux: http.NewServeMux()}
	a.logins = make(chan struct{}, maxLogins)
	a.serving, a.stop = context.WithCancel(context.Background())
	if a.absence = later("the broker is starting; try again once /readyz passes"); !options.AwaitsBroker {
		a.absence = refuse(adminapi.CodeUnknownRoute, "this is a name server or a proxy, which has no admin API; ask a broker")
	}
	consumer := onGroup(auth.Read).and(onTopic(auth.Read))
	handle(a, adminapi.GetOpenAPI, anyUser, func(*Backend, context.Context, adminapi.Empty) (map[string]any, error) { return openAPI(), nil })
	handle(a, adminapi.GetListeners, anyUser, (*Backend).listeners)
	handle(a, adminapi.GetCluster, onCluster(auth.Describe), (*Backend).cluster)
	handle(a, adminapi.RemoveNode, administrator.audited("node.remove"), (*Backend).removeNode)
	handle(a, adminapi.TransferLead, administrator.audited("lead.transfer"), (*Backend).transferLead)
	a.mux.HandleFunc("GET "+adminapi.Prefix+adminapi.BackupPath, a.restrict(administrator.audited(backupAction), a.backup))
	handle(a, adminapi.ListTopics, byHandler, (*Backend).listTopics)
	handle(a, adminapi.CreateTopic, byHandler, (*Backend).createTopic)
	handle(a, adminapi.GetTopic, onTopic(auth.Describe), (*Backend).getTopic)
	handle(a, adminapi.AlterTopic, onTopic(auth.Describe).audited("topic.alter"), (*Backend).alterTopic)
	handle(a, adminapi.DeleteTopic, onTopic(auth.Delete).audited("topic.delete"), (*Backend).deleteTopic)
	handle(a, adminapi.ListPartitions, onTopic(auth.Describe), (*Backend).listPartitions)
	handle(a, adminapi.ListMessages, onTopic(auth.Read), (*Backend).listMessages)
	handle(a, adminapi.GetMessage, byHandler, (*Backend).getMessage)
	handle(a, adminapi.ListGroups, byHandler, (*Backend).listGroups)
	handle(a, adminapi.GetGroup, onGroup(auth.Describe), (*Backend).getGroup)
	handle(a, adminapi.DeleteGroup, onGroup(auth.Delete).audited("group.delete"), (*Backend).deleteGroup)
	handle(a, adminapi.ListMembers, onGroup(auth.Describe), (*Backend).listMembers)
	handle(a, adminapi.ListOffsets, onGroup(auth.Describe), (*Backend).listOffsets)
	handle(a, adminapi.ResetGroup, consumer.audited("offsets.reset"), (*Backend).resetGroup)
	handle(a, adminapi.GetGroupSettings, onGroup(auth.Describe), (*Backend).getGroupSettings)
	handle(a, adminapi.SetGroupSettings, onGroup(auth.AlterConfigs).audited("group.alter"), (*Backend).setGroupSettings)
	handle(a, adminapi.SeedOffsets, consumer.audited("offsets.seed"), (*Backend).seedOffsets)
	handle(a, adminapi.ListTimers, byHandler, (*Backend).listTimers)
	handle(a, adminapi.CancelTimer, onTopic(auth.Write).audited("timer.cancel"), (*Backend).cancelTimer)
	handle(a, adminapi.ListHalves, byHandler, (*Backend).listHalves)
	handle(a, adminapi.CommitHalf, onTopic(auth.Write).audited("half.commit"), giveVerdict(true))
	handle(a, adminapi.RollbackHalf, onTopic(auth.Write).audited("half.rollback"), giveVerdict(false))
	handle(a, adminapi.CountDeadLetters, byHandler, (*Backend).countDeadLetters)
	handle(a, adminapi.ListDeadLetters, byHandler, (*Backend).listDeadLetters)
	handle(a, adminapi.Redrive, onGroup(auth.Read).audited("letters.redrive"), (*Backend).redrive)
	handle(a, adminapi.ListUsers, byHandler, (*Backend).listUsers)
	handle(a, adminapi.CreateUser, byHandler, (*Backend).createUser)
	handle(a, adminapi.GetUser, byHandler, (*Backend).getUser)
	handle(a, adminapi.AlterUser, byHandler, (*Backend).alterUser)
	handle(a, adminapi.DeleteUser, byHandler, (*Backend).deleteUser)
	handle(a, adminapi.ListRules, byHandler, (*Backend).listRules)
	handle(a, adminapi.ChangeRules, byHandler, (*Backend).changeRules)
	handle(a, adminapi.ListQuotas, byHandler, (*Backend).listQuotas)
	handle(a, adminapi.SetQuota, byHandler, (*Backend).setQuota)
	a.handleMigrations()
	a.handleConsoleRoutes()
	for path, methods := range a.methods {
		a.mux.HandleFunc(adminapi.Prefix+path, func(response http.ResponseWriter, request *http.Request) {
			allowed := strings.Join(methods, ", ")
			response.Header().Set("Allow", allowed)
			writeError(response, refuse(adminapi.CodeWrongMethod, "%s takes %s, not %.20s", path, allowed, request.Method))
		})
	}
	a.mux.HandleFunc("/", func(response http.ResponseWriter, _ *http.Request) {
		writeError(response, refuse(adminapi.CodeUnknownRoute, "there is no such route; %s%s lists them", adminapi.Prefix, adminapi.GetOpenAPI.Path))
	})
	return a
}

// Attach starts the admin API, or gives it another backend.
func (s *Server) Attach(backend Backend) {
	s.admin.mu.Lock()
	defer s.admin.mu.Unlock()
	if s.admin.backend = &backend; s.admin.serving.Err() != nil {
		s.admin.serving, s.admin.stop = context.WithCancel(context.Background())
	}
}

// Detach ends the admin API, and returns once nothing of it uses the broker.
func (s *Server) Detach() {
	s.admin.mu.RLock()
	s.admin.stop()
	s.admin.mu.RUnlock()
	defer s.admin.copying.Wait()
	s.admin.mu.Lock()
	defer s.admin.mu.Unlock()
	s.admin.backend, s.admin.absence = nil, later("the broker is stopping; try again once it is back")
}

// handle is the one way of every request to the backend.
func handle[Request, Reply any](
	a *admin, operation adminapi.Operation[Request, Reply], needed right, serve func(*Backend, context.Context, Request) (Reply, error),
) {
	needed.mustFit(operation.Route)
	a.methods[operation.Path] = append(a.methods[operation.Path], operation.Method)
	a.mux.HandleFunc(operation.Method+" "+adminapi.Prefix+operation.Path, func(response http.ResponseWriter, asked *http.Request) {
		ctx, err := a.logIn(asked)
		if err != nil {
			challenge(response, asked)
			writeError(response, refusalOf(err))
			return
		}
		select {
		case a.slots <- struct{}{}:
			defer func() { <-a.slots }()
		default:
			writeError(response, later("the admin API is serving %d requests, its most; try again", maxRequests))
			return
		}
		var request Request
		var reply Reply
		err = readRequest(response, asked, operation.Route, &request)
		if err == nil {
			err = a.withBackend(ctx, func(ctx context.Context, backend *Backend) error {
				return needed.run(ctx, backend, request, func() (_ any, err error) {
					reply, err = serve(backend, ctx, request)
					return reply, err
				})
			})
		}
		if err == nil {
			if operation.Method != http.MethodGet && needed.action == "" {
				a.logger.Info("the admin API was called", "operation", operation.Name, "path", asked.URL.Path, "request", jsonText{request}, "peer", asked.RemoteAddr)
			}
			writeJSON(response, http.StatusOK, reply)
			return
		}
		refusal := refusalOf(err)
		if refusal.Code == adminapi.CodeInternal {
			a.logger.Error("an admin request failed", "operation", operation.Name, "path", asked.URL.Path, "error", err)
		}
		writeError(response, refusal)
	})
}

// jsonText shows a request in the log as it was sent, and not its pointers or its secrets.
type jsonText struct{ value any }

func (j jsonText) LogValue() slog.Value {
	if secret, has := j.value.(interface{ Redacted() any }); has {
		j.value = secret.Redacted()
	}
	text, _ := json.Marshal(j.value) // it was decoded from JSON
	return slog.StringValue(fmt.Sprintf("%.1000s", text))
}

func (a *admin) withBackend(ctx context.Context, use func(context.Context, *Backend) error) error {
	a.mu.RLock()
	defer a.mu.RUnlock()
	if a.backend == nil {
		return a.absence
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.serving, cancel)()
	return use(ctx, a.backend)
}

func readRequest(response http.ResponseWriter, asked *http.Request, route adminapi.Route, request any) error {
	if err := route.Bind(request, asked.PathValue, asked.URL.RawQuery); err != nil {
		return invalid("%v", err)
	}
	if !route.HasBody() {
		return nil
	}
	// No browser sends this type to another site unasked, even one too old to say where it comes from.
	if kind, _, _ := mime.ParseMediaType(asked.Header.Get("Content-Type")); kind != "application/json" {
		return refuse(adminapi.CodeNotJSON, "send a JSON object with the header Content-Type: application/json")
	}
	control := http.NewResponseController(response)
	_ = control.SetReadDeadline(time.Now().Add(requestTimeout)) // it fails only on a closed connection
	body, err := io.ReadAll(http.MaxBytesReader(response, asked.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(adminapi.CodeTooLarge, "a request's body has at most %d bytes", maxBodyBytes)
	}
	if err == nil {
		_ = control.SetReadDeadline(time.Time{}) // or it would cancel a slow operation
		body = bytes.TrimPrefix(body, []byte("\ufeff"))
		err = adminapi.DecodeStrictly(body, request)
	}
	if err == nil {
		err = route.CheckRequired(body)
	}
	if err != nil {
		return invalid("cannot read the body: %v; %s%s describes it", err, adminapi.Prefix, adminapi.GetOpenAPI.Path)
	}
	return nil
}
