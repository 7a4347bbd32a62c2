package kafkaapi

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func TestClientFiltersSelect(t *testing.T) {
	for _, test := range []struct {
		clientID, topic string
		passes, fails   string // a tag each
	}{
		{"[twinmq:orders tag=A||B]", "orders", "B", "C"},
		{"app-[twinmq:orders tag= A || B ]-StreamThread-1-consumer", "orders", "A", "A || B"},
		{"[ TwinMQ : orders.v1\tTAG = it's]", "orders.v1", "it's", "its"},
		{"[twinmq:a tag=A] and [twinmq:b tag=B]", "b", "B", "A"},
		{"[twinmq:orders sql=TAGS IN ('a]', 'it''s]')]-0]", "orders", "it's]", "a"},
		{"[twinmq:orders sql=TAGS = '[twinmq:x tag=A]']", "orders", "[twinmq:x tag=A]", "A"},
	} {
		filters, err := parseClientFilters(test.clientID)
		if err != nil {
			t.Fatalf("%s: %v", test.clientID, err)
		}
		selects := func(tag string) bool { return filters[test.topic].Matches(rocketmq.AppendProperty(nil, "TAGS", tag)) }
		if !selects(test.passes) || selects(test.fails) || filters["other"] != nil {
			t.Errorf("%s gives %s, which must pass %q and not %q", test.clientID, filters, test.passes, test.fails)
		}
	}
}

func TestClientIDsWithoutFilters(t *testing.T) {
	for _, clientID := range []string{"", "rdkafka", "app@twinmq:9092", "[twinmq-prod]", "tag=A", "[twinmq:orders tag=*]"} {
		if filters, err := parseClientFilters(clientID); err != nil || filters.String() != "" {
			t.Errorf("%q gives %q and %v", clientID, filters, err)
		}
	}
}

func TestMalformedClientFilters(t *testing.T) {
	for clientID, cause := range map[string]string{
		"app[twinmq:orders tag=A":                    "byte 4 of client.id: it has no closing ]",
		"[twinmq:orders sql=a = 'b]":                 "quote is left open",
		"[twinmq:orders]":                            "tag= or sql=",
		"[twinmq: tag=A]":                            "tag= or sql=",
		"[twinmq:orders tags=A]":                     "tag= or sql=",
		"[twinmq:orders tag= ]":                      "empty",
		"[twinmq:orders sql=]":                       "empty",
		"[twinmq:orders tag=||]":                     "no tag",
		"[twinmq:orders sql=amount >]":               "column",
		"[twinmq:orders%v1 tag=A]":                   "'%'",
		"[twinmq:orders tag=A sql=b = 1]":            "one tag= or one sql=",
		"[twinmq:a tag=A [twinmq:b tag=B]":           "one tag= or one sql=",
		"[twinmq:orders tag=*][twinmq:orders tag=B]": "has a filter already",
		"[twinmq orders tag=A]":                      "is no filter",
		"twinmq:orders tag=A":                        "is no filter",
		"(twinmq:a sql=b = 1)[twinmq:b tag=B]":       "is no filter",
	} {
		filters, err := parseClientFilters(clientID)
		if err == nil || filters != nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %q and error %v, want one with %q", clientID, filters, err, cause)
		}
		expectCode(t, clientID, errorCode(err), kerr.InvalidConfig)
	}
}

func TestClientFiltersCompare(t *testing.T) {
	canonical := func(clientID string) string {
		filters, err := parseClientFilters(clientID)
		if err != nil {
			t.Fatal(err)
		}
		return filters.String()
	}
	first := canonical("one[twinmq:a tag=A||B][twinmq:b sql=n>1]")
	if same := canonical("[twinmq:b sql= n > 1 ] two [twinmq:a tag=B || A]"); same != first {
		t.Errorf("%s differs from %s", same, first)
	}
	for _, other := range []string{"[twinmq:a tag=A||B]", "[twinmq:b tag=A||B][twinmq:a sql=n>1]", "[twinmq:a tag=A][twinmq:b sql=n>1]"} {
		if canonical(other) == first {
			t.Errorf("%s equals %s", other, first)
		}
	}
}

// FuzzParseClientFilters checks that no opening is passed over, and that a client's suffix changes nothing.
func FuzzParseClientFilters(f *testing.F) {
	f.Add("app[twinmq:orders tag=A||B]-1")
	f.Add("[twinmq:a sql=region = 'e]u' AND amount > 100][TWINMQ:b tag=*]")
	f.Fuzz(func(t *testing.T, clientID string) {
		filters, err := parseClientFilters(clientID)
		if err != nil {
			expectCode(t, clientID, errorCode(err), kerr.InvalidConfig)
			return
		}
		if strings.Contains(clientID, "[twinmq:") && len(filters) == 0 {
			t.Fatal("a filter was ignored")
		}
		if longer, err := parseClientFilters(clientID + "-consumer-1"); err != nil || longer.String() != filters.String() {
			t.Fatalf("%s became %s, with error %v", filters, longer, err)
		}
	})
}
