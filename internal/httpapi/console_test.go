package httpapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/adminapi"
)

func TestASessionHasItsUsersRightsUntilItEnds(t *testing.T) {
	n, log := startGuarded(t)
	open := func() []string {
		var session adminapi.Session
		must(t, json.Unmarshal(n.accepts("POST /session {}", as("user")...), &session))
		return []string{"Authorization", "Bearer " + session.Token}
	}
	first, second := open(), open()
	if got := string(n.accepts("GET /session", first...)); !strings.Contains(got, `"user":"user"`) || strings.Contains(got, "token") {
		t.Errorf("the session is %s", got)
	}
	n.refuses("GET /cluster", adminapi.CodeNotAuthorized, "may not", first...)
	n.refuses("POST /session {}", adminapi.CodeInvalidRequest, "opened with a password", first...)
	n.refuses("GET /topics", adminapi.CodeCrossSite, "another site", append(first, "Sec-Fetch-Site", "same-site")...)
	n.refuses("GET /topics", adminapi.CodeUnknownHost, "--http-allow-host", append(first, "Host", "page.example")...)
	n.accepts("DELETE /session", first...)
	n.refuses("GET /topics", adminapi.CodeNotAuthenticated, "has ended", first...)
	n.accepts("GET /topics", second...)
	n.accepts(`PATCH /users/user {"password":"another secret"}`, as("admin")...)
	n.refuses("GET /topics", adminapi.CodeNotAuthenticated, "has ended", second...)
	if strings.Contains(log.String(), "twinmq-session-") {
		t.Errorf("the log has a token:\n%s", log)
	}
}

func TestPagesTurnBothWays(t *testing.T) {
	n := startNode(t)
	for _, name := range []string{"a.Orders", "b.orders", "c.orders", "d.orders", "e.orders", "other"} {
		n.accepts(fmt.Sprintf(`POST /topics {"name":%q}`, name))
	}
	turn := func(cursor, want string) adminapi.Page[adminapi.Topic] {
		page, err := adminapi.ListTopics.Call(t.Context(), n.api, adminapi.TopicQuery{Contains: "%ORD", Paging: adminapi.Paging{Cursor: cursor, Limit: 2}})
		must(t, err)
		if got := fmt.Sprintln(page.Items[0].Name, page.Before, page.Total, page.Previous != "", page.Next != ""); got != want+"\n" {
			t.Errorf("got %s, want %s", got, want)
		}
		return page
	}
	last := turn(turn(turn("", "a.Orders 0 5 false true").Next, "c.orders 2 5 true true").Next, "e.orders 4 5 true false")
	turn(turn(last.Previous, "c.orders 2 5 true true").Previous, "a.Orders 0 5 false true")
}

func TestTheConsolesRoutesNameWhatIsWrong(t *testing.T) {
	n := startNode(t)
	n.accepts(`POST /topics {"name":"orders","partitions":2,"settings":{"max.message.bytes":"200"}}`)
	n.accepts(`POST /topics {"name":"wide","partitions":1025}`)
	n.accepts("GET /topics/wide/feed?partition=1024")
	for _, row := range [][3]string{
		{"GET /topics/wide/feed", adminapi.CodeLimitReached, "choose one"},
		{"GET /topics/orders/feed?cursor=" + encodeCursor(feedPlace{[]byte{1}}), adminapi.CodeInvalidRequest, "cursor"},
		{"GET /history?span=1h", adminapi.CodeInvalidRequest, "15m, 2h or 24h"},
		{"GET /timers/timeline?stepMillis=-1", adminapi.CodeInvalidRequest, "from a second"},
		{"GET /timers/timeline?steps=1001", adminapi.CodeInvalidRequest, "to 1000"},
		{"GET /topics/orders/story?offset=1", adminapi.CodeInvalidRequest, "in one way"},
		{"GET /topics/orders/story?id=x", adminapi.CodeUnknownMessage, `"x"`},
		{"GET /topics/orders/story?partition=2&offset=0", adminapi.CodeUnknownPartition, "has 2"},
		{`POST /topics/orders/messages {"value":"v","partition":2}`, adminapi.CodeUnknownPartition, "has 2"},
		{`POST /topics/orders/messages {"value":"v","headers":[{"name":"twinmq-delay","value":"5"}]}`, adminapi.CodeInvalidRequest, "with its unit"},
		{`POST /topics/orders/messages {"value":"` + strings.Repeat("x", 200) + `"}`, adminapi.CodeTooLarge, "max.message.bytes"},
		{"POST /session {}", adminapi.CodeInvalidRequest, "without --auth"},
	} {
		n.refuses(row[0], row[1], row[2])
	}
}

func FuzzFeedPlace(f *testing.F) {
	f.Add([]byte{1, 0, 200, 1, 3})
	f.Fuzz(func(t *testing.T, encoded []byte) {
		spans, _ := feedPlace{encoded}.decode()
		place, _, err := openPage[feedPlace](adminapi.Paging{Cursor: encodeSpans(spans)})
		must(t, err)
		if again, err := place.decode(); err != nil || !slices.Equal(again, spans) {
			t.Errorf("%v came back as %v (%v)", spans, again, err)
		}
	})
}
