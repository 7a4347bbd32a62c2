package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/broker/brokertest"
	"github.com/twinmq/twinmq/internal/migrate"
	"github.com/twinmq/twinmq/internal/surfacetest"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// node is an admin API on a broker without wires.
type node struct {
	*broker.Broker
	t      *testing.T
	server *Server
	api    adminapi.Client
}

func startNode(t *testing.T) *node {
	core := brokertest.Open(t, broker.Options{SegmentSize: 1 << 20, Logger: slog.New(slog.DiscardHandler)})
	server, address := serve(t, Options{Healthy: passes, Ready: passes, AwaitsBroker: true, Pprof: true, Hosts: []string{"MQ.example", ""}})
	attach(t, server, core)
	return &node{core, t, server, adminapi.Client{URL: address, Timeout: time.Minute}}
}

func attach(t *testing.T, server *Server, core *broker.Broker) {
	migrations := migrate.Open(core)
	t.Cleanup(migrations.Close)
	server.Attach(Backend{Broker: core, Migrations: migrations})
}

// ask sends a request such as "POST /topics {...}", with headers in pairs.
func (n *node) ask(line string, headers ...string) (status int, body []byte) {
	n.t.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, content, _ := strings.Cut(rest, " ")
	if path != metricsPath {
		path = adminapi.Prefix + path
	}
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.api.URL+path, strings.NewReader(content))
	must(n.t, err)
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	must(n.t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	must(n.t, err)
	return response.StatusCode, body
}

func (n *node) accepts(line string, headers ...string) []byte {
	n.t.Helper()
	status, body := n.ask(line, headers...)
	if status != http.StatusOK {
		n.t.Fatalf("%s: %d %s", line, status, body)
	}
	return body
}

func (n *node) refuses(line, code, words string, headers ...string) {
	n.t.Helper()
	status, body := n.ask(line, headers...)
	var refusal adminapi.Error
	if json.Unmarshal(body, &refusal) != nil || refusal.Code != code || status != adminapi.Statuses[code] || !strings.Contains(refusal.Message, words) {
		n.t.Errorf("%.100s: %d %s; want %s with %q", line, status, body, code, words)
	}
}

func (n *node) send(topic string, body string, properties ...string) broker.Receipt {
	n.t.Helper()
	message := broker.Message{Body: []byte(body)}
	for pair := range slices.Chunk(properties, 2) {
		message.Properties = rocketmq.AppendProperty(message.Properties, pair[0], pair[1])
	}
	receipt, err := n.Send(n.Topic(topic), 0, []broker.Message{message})
	must(n.t, errors.Join(err, receipt.Committed.Wait(n.t.Context())))
	return receipt
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestGeneratedDescriptionAndTheManual(t *testing.T) {
	var served any
	must(t, json.Unmarshal(startNode(t).accepts("GET /openapi.json"), &served))
	text, err := json.MarshalIndent(served, "", " ")
	must(t, err)
	surfacetest.Generated(t, "openapi.json", string(text)+"\n")
	page, err := os.ReadFile("../../docs/admin-api.md")
	must(t, err)
	for _, route := range adminapi.Routes {
		if !strings.Contains(string(page), "`"+route.Method+" "+route.Path+"`") {
			t.Errorf("docs/admin-api.md lacks %s %s", route.Method, route.Path)
		}
	}
	for code, status := range adminapi.Statuses {
		_, row, _ := strings.Cut(string(page), fmt.Sprintf("\n| %d |", status))
		if row, _, _ = strings.Cut(row, "\n"); !strings.Contains(row, "`"+code+"`") {
			t.Errorf("docs/admin-api.md lacks %s under %d", code, status)
		}
	}
}

func TestEveryRouteAnswersAsDescribed(t *testing.T) {
	n := startNode(t)
	n.accepts(`POST /topics {"name":"orders","partitions":2}`)
	sent := n.send("orders", "\xff", "KEYS", "o-1", "TAGS", "Paid", "region", "eu")
	n.send("orders", "later", "TIMER_DELAY_SEC", "3600", "UNIQ_KEY", "t-1")
	for _, id := range []string{"h-1", "h-2"} {
		n.send("orders", "half", "TRAN_MSG", "true", "PGROUP", "pay", "UNIQ_KEY", id)
	}
	must(t, n.SendBack(t.Context(), broker.SendBack{Group: "ship", MessageID: sent.MessageID, DelayLevel: -1}))
	n.EnterGroup("busy", broker.Member{ID: "m-1", SessionTimeout: time.Minute})

	type media struct {
		Content map[string]struct{ Schema json.RawMessage }
	}
	var description struct {
		Components struct{ Schemas json.RawMessage }
		Paths      map[string]map[string]struct {
			RequestBody media
			Responses   map[string]media
		}
	}
	must(t, json.Unmarshal(n.accepts("GET /openapi.json"), &description))
	conforms := func(line string, described media, body []byte) {
		var schema jsonschema.Schema
		var value any
		text := fmt.Sprintf(`{"allOf":[%s],"$defs":%s}`, described.Content["application/json"].Schema, description.Components.Schemas)
		must(t, errors.Join(json.Unmarshal([]byte(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/")), &schema), json.Unmarshal(body, &value)))
		resolved, err := schema.Resolve(nil)
		must(t, err)
		if err := resolved.Validate(value); err != nil {
			t.Errorf("%s: %s: %v", line, body, err)
		}
	}
	calls := [][3]string{ // the route, a request, and a part of its reply
		{"/openapi.json", "GET /openapi.json", `"openapi":"3.1.0"`},
		{"/cluster", "GET /cluster", `"timers":1,"halves":2`},
		{"/topics", `POST /topics {"name":"eu%v","settings":{"twinmq.view.of":"orders","twinmq.view.tag":"Paid"}}`, `"name":"eu.v","partitions":2`},
		{"/topics", "GET /topics?prefix=o", `{"items":[{"name":"orders","partitions":2,"messages":1,"internal":false,"bytes":144,`},
		{"/topics/{topic}", "GET /topics/eu%25v", `"viewOf":"orders","bytes":0,"messagesInPerSecond":0,"readable":true,"writable":false`},
		{"/topics/{topic}", `PATCH /topics/orders {"partitions":3,"settings":{"retention.ms":"-1","retention.bytes":null}}`, `"value":"-1","overridden":true`},
		{"/topics/{topic}/partitions", "GET /topics/orders/partitions?limit=2", `{"partition":1,"start":0,"end":0}],"next":`},
		{"/topics/{topic}/messages", "GET /topics/eu.v/messages?sql=region%3D'eu'", `"value":{"base64":"/w=="}`},
		{"/topics/{topic}", "DELETE /topics/eu.v", "{}"},
		{"/messages/{offsetId}", fmt.Sprintf("GET /messages/7F00000100002A9F%016X", sent.MessageID), fmt.Sprintf(`"offsetId":"%d"`, sent.MessageID)},
		{"/groups/{group}/reset", `POST /groups/ship/reset {"topic":"orders","partition":0,"to":"start"}`, `"from":null,"to":0,"end":1`},
		{"/groups", "GET /groups", `{"name":"busy","holder":"kafka","members":1,"standbys":0,"topics":[],"lag":0}`},
		{"/groups/{group}", "GET /groups/ship", `"topics":["orders"],"lag":1`},
		{"/groups/{group}/members", "GET /groups/busy/members", `"id":"m-1","wire":"kafka","role":"active"`},
		{"/groups/{group}/offsets", "GET /groups/ship/offsets", `"partition":1,"committed":null`},
		{"/groups/{group}/offsets", `POST /groups/ship/offsets {"topic":"orders","offsets":[{"partition":0,"offset":1},{"partition":1,"offset":0}]}`, `{"partitions":[1]}`},
		{"/groups/{group}/settings", `POST /groups/ship/settings {"maxRetries":3,"retryQueues":1,"backoffMillis":[5]}`, "{}"},
		{"/groups/{group}/settings", "GET /groups/ship/settings", `{"maxRetries":3,"retryQueues":1,"backoffMillis":[5]}`},
		{"/groups/{group}", "DELETE /groups/ship", "{}"},
		{"/timers", "GET /timers?topic=orders", `"id":"t-1"`},
		{"/timers/cancel", `POST /timers/cancel {"topic":"orders","id":"t-1"}`, "{}"},
		{"/timers", "GET /timers", `{"items":[]}`},
		{"/halves", "GET /halves?group=pay&limit=1", `"id":"h-1"`},
		{"/halves/commit", `POST /halves/commit {"topic":"orders","id":"h-1"}`, "{}"},
		{"/halves/rollback", `POST /halves/rollback {"topic":"orders","id":"h-2"}`, "{}"},
		{"/dead-letters/{group}", "GET /dead-letters/ship", `"key":"o-1","tag":"Paid"`},
		{"/dead-letters/{group}/redrive", "POST /dead-letters/ship/redrive {}", `{"items":[{"topic":".DLQ.ship","partition":0,"offset":0}]}`},
		{"/dead-letters", "GET /dead-letters", `"waiting":0,"redriven":1`},
		{"/migrations", "GET /migrations", `{"items":[]}`},
		{"/listeners", "GET /listeners", "{}"},
		{"/session", "GET /session", `"auth":false`},
		{"/session", "DELETE /session", "{}"},
		{"/history", "GET /history?span=2h", `"stepMillis":40000`},
		{"/topics/{topic}/history", "GET /topics/orders/history", `"stepMillis":5000,"in":[null,`},
		{"/groups/{group}/history", "GET /groups/busy/history?span=24h", `"lag":[null,`},
		{"/topics/{topic}/messages", `POST /topics/orders/messages {"partition":2,"id":"p-1","value":"new"}`, `"partition":2,"offset":0}`},
		{"/topics/{topic}/feed", "GET /topics/orders/feed?newestFirst=true&limit=1", `"value":"new"}],"next":`},
		{"/topics/{topic}/story", "GET /topics/orders/story?id=p-1", `"kind":"stored"`},
		{"/timers/timeline", "GET /timers/timeline?steps=2", `"counts":[0,0]`},
		{"/users", `POST /users {"name":"CN=a/b","password":"first"}`, "{}"},
		{"/users/{user}", `PATCH /users/CN=a%2Fb {"disabled":true}`, "{}"},
		{"/users/{user}", "GET /users/CN=a%2Fb", `"super":false,"disabled":true,"logins":["SCRAM-SHA-256","SCRAM-SHA-512","signature"]}`},
		{"/users", "GET /users", `{"items":[{"name":"CN=a/b"`},
		{"/rules", `POST /rules {"add":[{"user":"CN=a/b","effect":"deny","operation":"read","type":"topic","name":"eu%","prefixed":true}]}`, "{}"},
		{"/rules", "GET /rules", `"effect":"deny","operation":"read","type":"topic","name":"eu.","prefixed":true}]`},
		{"/users/{user}", "DELETE /users/CN=a%2Fb", "{}"},
		{"/rules", "GET /rules?user=CN%3Da/b", `{"items":[]}`},
		{"/quotas", `POST /quotas {"user":"*","client":"shop","produce":1000}`, "{}"},
		{"/quotas", "GET /quotas", `{"items":[{"user":"*","client":"shop","produce":1000}]`},
	}
	// These succeed only in a group, which compat-tests/cluster has.
	called := map[string]bool{}
	for _, path := range []string{"/cluster/remove", "/cluster/transfer"} {
		n.refuses("POST "+path+` {"node":2}`, adminapi.CodeClusterRefuses, "this node is alone")
		called["POST"+path] = true
	}
	called["POST/session"] = true // it needs --auth, as in TestASessionHasItsUsersRightsUntilItEnds
	// These need a source, which compat-tests/migration has.
	n.refuses(`POST /migrations {"name":"m","from":{"url":"mq:9092"},"topics":["a"]}`, adminapi.CodeInvalidRequest, "neither kafka://")
	called["POST/migrations"] = true
	for _, route := range adminapi.Routes {
		if strings.HasPrefix(route.Path, "/migrations/") {
			line := route.Method + " " + strings.Replace(route.Path, "{name}", "m", 1)
			if called[route.Method+route.Path] = true; route.Method == http.MethodPost {
				line += " {}"
			}
			n.refuses(line, adminapi.CodeUnknownMigration, "list of migrations")
		}
	}
	for _, call := range calls {
		parts, reply := strings.SplitN(call[1], " ", 3), n.accepts(call[1])
		if !strings.Contains(string(reply), call[2]) {
			t.Errorf("%s: %s lacks %s", call[1], reply, call[2])
		}
		operation := description.Paths[call[0]][strings.ToLower(parts[0])]
		if conforms(call[1], operation.Responses["200"], reply); len(parts) == 3 {
			conforms(call[1], operation.RequestBody, []byte(parts[2]))
		}
		called[parts[0]+call[0]] = true
	}
	for _, route := range adminapi.Routes {
		if !called[route.Method+route.Path] {
			t.Errorf("no call shows %s %s", route.Method, route.Path)
		}
	}
}

func TestRefusalsHaveACodeAndAWayOut(t *testing.T) {
	n := startNode(t)
	n.accepts(`POST /topics {"name":"orders","partitions":2}`)
	n.accepts("POST /topics \ufeff" + `{"name":"paid","settings":{"twinmq.view.of":"orders","twinmq.view.tag":"Paid"}}` + "\r\n")
	n.EnterGroup("busy", broker.Member{ID: "m-1", ClientID: "app-1", SessionTimeout: time.Minute})
	for _, test := range [][3]string{
		{"GET /nothing", "unknown-route", "openapi.json"},
		{"PUT /topics/orders", "wrong-method", "GET, PATCH, DELETE"},
		{"GET /topics?limt=1", "invalid-request", "takes contains, cursor, internal, limit, prefix"},
		{"GET /topics?limit=1001", "invalid-request", "from 1 to 1000"},
		{"GET /topics?limit=ten", "invalid-request", `limit cannot be "ten"`},
		{"GET /topics?limit=1&limit=2", "invalid-request", "2 times"},
		{"GET /topics?cursor=x", "invalid-request", "start again"},
		{"GET /topics/order", "unknown-topic", "list of topics"},
		{`POST /topics {"name":"orders"}`, "topic-exists", "alter it"},
		{`POST /topics {"name":"a/b"}`, "invalid-request", "only ASCII letters"},
		{`POST /topics {"name":"a","partitions":0}`, "invalid-request", "1 to 200000"},
		{`POST /topics {"name":"a","partitions":"2"}`, "invalid-request", `"partitions" cannot be a JSON string`},
		{`POST /topics {"name":"a"} {"name":"b"}`, "invalid-request", "more follows"},
		{`POST /topics {"name":"a","settings":{"colour":"red"}}`, "invalid-setting", "colour"},
		{`POST /topics {"name":"` + strings.Repeat("a", maxBodyBytes) + `"}`, "too-large", "at most"},
		{`PATCH /topics/orders {"partitions":1}`, "invalid-request", "cannot lose any"},
		{`PATCH /topics/orders {"settings":{"retention":null}}`, "invalid-setting", "no setting"},
		{"DELETE /topics/orders", "topic-has-views", "paid"},
		{"DELETE /topics/paid?dryRun=true", "invalid-request", "takes no query"},
		{"GET /topics/orders/messages?partition=2", "unknown-partition", "from 0"},
		{"GET /topics/orders/messages?partition=-1", "invalid-request", "from 0"},
		{"GET /topics/orders/messages?sql=a%3D", "invalid-filter", "column 3"},
		{"GET /topics/orders/messages?since=2030-01-31T09:00:00+01:00", "invalid-request", "%2B"},
		{"GET /topics/orders/messages?indexed=true", "invalid-request", "ids and keys"},
		{"GET /messages/12", "unknown-message", "search"},
		{"GET /messages/x", "invalid-request", "no offset id"},
		{"GET /groups/none/offsets", "unknown-group", "list of groups"},
		{"DELETE /groups/busy", "group-active", "app-1"},
		{`POST /groups/busy/reset {"topic":"orders","to":"end"}`, "group-active", "stop them"},
		{`POST /groups/idle/reset {"topic":"orders","to":"end","dry_run":true}`, "invalid-request", `unknown field "dry_run"`},
		{`POST /groups/idle/reset?dryRun=true {"topic":"orders","to":"end"}`, "invalid-request", "takes no query"},
		{`POST /groups/idle/reset {"topic":"orders","to":"5"}`, "invalid-request", "0 to 0"},
		{`POST /groups/idle/reset {"topic":"orders","to":""}`, "invalid-request", "start, end"},
		{"GET /groups/idle", "unknown-group", "idle"},
		{`POST /timers/cancel {"topic":"orders"}`, "invalid-request", "either id or offsetId"},
		{`POST /timers/cancel {"topic":"orders","id":"x"}`, "not-pending", "still pending"},
		{`POST /halves/commit {"topic":"paid","id":"x"}`, "not-permitted", "its source"},
		{"POST /dead-letters/none/redrive {}", "unknown-group", "none"},
	} {
		n.refuses(test[0], test[1], test[2])
	}
	n.server.Detach()
	n.refuses("GET /cluster", "unavailable", "stopping")

	for awaits, want := range map[bool][2]string{true: {"unavailable", "starting"}, false: {"unknown-route", "name server"}} {
		_, n.api.URL = serve(t, Options{AwaitsBroker: awaits})
		n.refuses("GET /cluster", want[0], want[1])
	}
}

func TestAClientWaitsForABrokerThatIsStarting(t *testing.T) {
	core := brokertest.Open(t, broker.Options{})
	server := &Server{admin: newAdmin(Options{AwaitsBroker: true, Logger: slog.New(slog.DiscardHandler)})}
	front := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		server.admin.mux.ServeHTTP(response, request)
		server.Attach(Backend{Broker: core}) // so the first request is refused
	}))
	defer front.Close()
	api := adminapi.Client{URL: front.URL, Timeout: time.Minute, Grace: time.Minute}
	if topic, err := adminapi.CreateTopic.Call(t.Context(), api, adminapi.NewTopic{Name: "orders"}); err != nil || topic.Partitions != 1 {
		t.Errorf("created %+v: %v", topic, err)
	}
}

func TestAWebPageCannotDriveTheAPI(t *testing.T) {
	n := startNode(t)
	const create = `POST /topics {"name":"orders"}`
	n.refuses(create, "cross-site", "another site", "Sec-Fetch-Site", "cross-site")
	n.refuses(create, "cross-site", "another site", "Sec-Fetch-Site", "same-site")
	n.refuses(create, "cross-site", "another site", "Origin", "http://page.example")
	n.refuses(create, "cross-site", "another site", "Origin", "null")
	n.refuses("GET /backup", "cross-site", "another site", "Sec-Fetch-Site", "cross-site")
	n.refuses("GET /topics", "cross-site", "another site", "Origin", "http://page.example")
	n.accepts("GET /topics", "Sec-Fetch-Site", "none")
	for _, simple := range []string{"", "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded", "multipart/form-data"} {
		n.refuses(create, "not-json", "Content-Type", "Content-Type", simple)
	}
	// After DNS rebinding a page is of the same origin, and can read too.
	for _, host := range []string{"page.example:9880", "localhost.page.example", "127.0.0.1.page.example", "."} {
		n.refuses(create, "unknown-host", "--http-allow-host", "Host", host, "Sec-Fetch-Site", "same-origin")
		n.refuses("GET /topics", "unknown-host", "--http-allow-host", "Host", host)
	}
	if n.Topic("orders") != nil {
		t.Fatal("a refused request created the topic")
	}
	for _, host := range []string{"localhost:9880", "[::1]:9880", "[::1]", "192.0.2.1", "mq.example.:80"} {
		n.accepts("GET /topics", "Host", host)
	}
	n.accepts(create, "Sec-Fetch-Site", "same-origin", "Origin", n.api.URL)

	for path, want := range map[string]int{"/healthz": http.StatusOK, "/debug/pprof/": http.StatusForbidden} {
		recorder := httptest.NewRecorder()
		n.server.http.Handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "http://page.example"+path, nil))
		if recorder.Code != want {
			t.Errorf("%s under a foreign name: %d, want %d", path, recorder.Code, want)
		}
	}
}

func TestPagesNeitherSkipNorRepeatWhileTopicsChange(t *testing.T) {
	n := startNode(t)
	for _, name := range strings.Fields("b c d e f") {
		n.accepts(`POST /topics {"name":"` + name + `"}`)
	}
	var names []string
	for query := (adminapi.TopicQuery{Paging: adminapi.Paging{Limit: 2}}); ; {
		page, err := adminapi.ListTopics.Call(t.Context(), n.api, query)
		must(t, err)
		for _, topic := range page.Items {
			names = append(names, topic.Name)
			n.accepts("DELETE /topics/" + topic.Name)
		}
		if query.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	if got := strings.Join(names, " "); got != "b c d e f" {
		t.Errorf("listed %s", got)
	}
}

func TestAnyGroupNameReachesItsGroup(t *testing.T) {
	n := startNode(t)
	n.accepts(`POST /topics {"name":"orders"}`)
	for _, name := range []string{"a/b", "..", ".", "a b?c#d", "50%", "50.", "组", "{group}", "a/../b", "a//"} {
		_, err := n.RecordGroup(broker.Group{Name: name})
		must(t, err)
		group, err := adminapi.GetGroup.Call(t.Context(), n.api, adminapi.GroupName{Group: name})
		if err != nil || group.Name != name {
			t.Errorf("asked for %q, got %q: %v", name, group.Name, err)
		}
	}
}

// FuzzRequests holds that no query, cursor or body gets more than a refusal that is the client's fault.
func FuzzRequests(f *testing.F) {
	// A migration connects to whatever it is told, so its routes are left out.
	routes := slices.DeleteFunc(slices.Clone(adminapi.Routes), func(route adminapi.Route) bool { return strings.HasPrefix(route.Path, "/migrations") })
	indexOf := func(route adminapi.Route) uint8 { return uint8(slices.Index(routes, route)) }
	f.Add(indexOf(adminapi.GetFeed.Route), "newestFirst=true", `{"s":"/38A"}`, "")
	f.Add(indexOf(adminapi.GetStory.Route), "offsetId=0&storedAt=1960-01-01T00:00:00Z", "", "")
	f.Add(indexOf(adminapi.ListMessages.Route), "partition=0&fromOffset=1&since=2020-01-01T00:00:00Z", `{"p":-1,"n":-5,"e":-9}`, "{}")
	f.Add(indexOf(adminapi.ListMessages.Route), "key=o-1&indexed=true", `{"p":9223372036854775807,"i":{"Key":1}}`, "{}")
	f.Add(indexOf(adminapi.ListTimers.Route), "until=1960-01-01T00:00:00Z", `{"i":{"Key":18446744073709551615}}`, "{}")
	f.Add(indexOf(adminapi.ResetGroup.Route), "", "", `{"topic":"orders","to":"9999-01-01T00:00:00Z"}`)
	f.Add(indexOf(adminapi.CancelTimer.Route), "", "", `{"topic":"orders","offsetId":"0"}`)
	f.Fuzz(func(t *testing.T, index uint8, query, cursor, body string) {
		route := routes[int(index)%len(routes)]
		server := &Server{admin: newAdmin(Options{Logger: slog.New(slog.DiscardHandler)})}
		n := &node{t: t, Broker: brokertest.Open(t, broker.Options{SegmentSize: 64 << 10, Logger: slog.New(slog.DiscardHandler)})}
		server.Attach(Backend{Broker: n.Broker})
		_, err := n.EnsureTopic(t.Context(), "orders")
		must(t, err)
		n.send("orders", "now", "KEYS", "o-1")
		n.send("orders", "later", "TIMER_DELAY_SEC", "60")
		request := httptest.NewRequest(route.Method, adminapi.Prefix+pathParameter.ReplaceAllString(route.Path, "orders"), strings.NewReader(body))
		if request.URL.RawQuery = query; cursor != "" {
			request.URL.RawQuery += "&cursor=" + url.QueryEscape(base64.RawURLEncoding.EncodeToString([]byte(cursor)))
		}
		request.Header.Set("Content-Type", "application/json")
		recorder := httptest.NewRecorder()
		if server.admin.mux.ServeHTTP(recorder, request); recorder.Code >= http.StatusInternalServerError || !json.Valid(recorder.Body.Bytes()) {
			t.Errorf("%s: %d %s", route.Name, recorder.Code, recorder.Body)
		}
	})
}
