package filter

import (
	"slices"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func propertiesOf(pairs ...string) (properties rocketmq.Properties) {
	for pair := range slices.Chunk(pairs, 2) {
		properties = rocketmq.AppendProperty(properties, pair[0], pair[1])
	}
	return properties
}

func mustParse(t testing.TB, parse func(string) (*Filter, error), expression string) *Filter {
	t.Helper()
	parsed, err := parse(expression)
	if err != nil {
		t.Fatalf("%.80q: %v", expression, err)
	}
	return parsed
}

var paidOrder = propertiesOf("TAGS", "Paid", "region", "eu-west", "amount", "250", "price", "1.5", "rush", "TRUE", "note", "it's", "blank", "")

var verdicts = map[string]bool{
	"TAGS = 'Paid' and amount > 100":                         true,
	"amount BETWEEN 1 AND 250 AND region IN ('us', 'asia')":  false,
	"region STARTSWITH 'eu' AND region NOT ENDSWITH 'east'":  true,
	"note = 'it''s' /* quoted */ AND rush = TRUE -- at last": true,
	"blank IS NULL AND absent IS NULL AND note IS NOT NULL":  true,
	"amount > 0L AND price > 1.0":                            true,
	"amount > 0L AND price > 2.0":                            false,
	"price < amount":                                         true,
	"price > 1":                                              false,
	"price > 1 OR TRUE":                                      false,
	"TRUE OR price > 1":                                      true,
	"NOT (region > 1.0)":                                     false,
	"NOT (absent = 1)":                                       false,
	"NOT (1 = absent)":                                       true,
	"absent NOT IN ('a') OR absent NOT CONTAINS 'a'":         false,
	"rush": false,
}

func TestSQLVerdictsAllocateNothing(t *testing.T) {
	for expression, want := range verdicts {
		parsed, got := mustParse(t, ParseSQL, expression), !want
		if allocations := testing.AllocsPerRun(10, func() { got = parsed.Matches(paidOrder) }); got != want || allocations > 0 {
			t.Errorf("%q gives %t with %v allocations, want %t with none", expression, got, allocations, want)
		}
	}
}

var refusals = map[string]string{
	"":                        "column 1: expected a property or a value, but the expression ends",
	"*":                       "column 1: unexpected '*'",
	"a = 1 AND":               "column 10: expected a property or a value",
	"a != 1":                  "column 3: unexpected '!': write <>",
	"a = '已付' b = 2":          `column 10: expected an operator or the end, found "b"`,
	"a = 1\r\n  AND (b = 2":   `line 2, column 13: expected ")"`,
	"a = 1)":                  "column 6: expected an operator",
	"a + 1 > 2":               "column 3: expected an operator",
	"a like 'x%'":             "column 3: there is no LIKE",
	"a = 'x":                  "column 5: this text has no closing quote",
	"a = 1 /* x":              "column 7: this comment has no closing",
	"a > 'x'":                 "column 5: > compares only numbers",
	"NOT a > 1":               "column 1: NOT binds more tightly",
	"a = NULL":                "column 5: nothing equals NULL",
	"a IN (1)":                "column 7: expected a text",
	"'a' IN ('a')":            "column 1: IN needs a property",
	"a NOT NULL":              "column 7: expected BETWEEN, IN",
	"a BETWEEN 2 AND 1.5":     "column 11: the lower bound 2 is above the upper bound 1.5",
	"a = 1 OR 2":              "column 10: expected a condition",
	"a = 007":                 "column 5: an integer cannot start with 0",
	"a = 9223372036854775808": "column 5: an integer can be at most",
	"a > 0.0":                 "column 5: a decimal cannot be zero",
}

func TestSQLErrorsPointAtTheColumn(t *testing.T) {
	for expression, want := range refusals {
		if parsed, err := ParseSQL(expression); parsed != nil || err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", expression, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	nest := func(prefix, suffix string, count int) string {
		return strings.Repeat(prefix, count) + "a" + strings.Repeat(suffix, count)
	}
	for _, around := range [][2]string{{"(", ")"}, {"NOT ", ""}, {"+", ""}, {"", " IS NULL"}, {"", " CONTAINS 'a'"}} {
		mustParse(t, ParseSQL, nest(around[0], around[1], MaxDepth))
		if _, err := ParseSQL(nest(around[0], around[1], MaxDepth+1)); err == nil || !strings.Contains(err.Error(), "256 deep") {
			t.Errorf("%q nested too deeply gives %v", around, err)
		}
	}
	if !mustParse(t, ParseSQL, strings.Repeat("amount = 1 OR ", 4000)+"amount = 250").Matches(paidOrder) {
		t.Error("the end of a long run of ORs is not reached")
	}
	for _, parse := range []func(string) (*Filter, error){ParseSQL, ParseTags} {
		mustParse(t, parse, strings.Repeat("a", MaxLength))
		if _, err := parse(strings.Repeat("a", MaxLength+1)); err == nil || !strings.Contains(err.Error(), "65536") {
			t.Errorf("too long an expression gives %v", err)
		}
	}
}

func TestCanonicalForms(t *testing.T) {
	for expression, want := range map[string]string{
		"((a=1L))and(b in('y','x','y') AND c is not null)": "sql=a = 1 AND b IN ('x', 'y') AND c IS NOT NULL",
		"not(a>1e0) and (b or c not between -1 and +2)":    "sql=NOT (a > 1.0) AND (b OR c NOT BETWEEN - 1 AND 2)",
		"a contains 'it''s'":                               "sql=a CONTAINS 'it''s'",
	} {
		if got := mustParse(t, ParseSQL, expression).String(); got != want {
			t.Errorf("%q is %q, want %q", expression, got, want)
		}
	}
	for expression, want := range map[string]string{" b || a||||b": "tag=a||b", " * ": "", "": "", "\u3000a": "tag=\u3000a"} {
		if got := mustParse(t, ParseTags, expression).String(); got != want {
			t.Errorf("%q is %q, want %q", expression, got, want)
		}
	}
}

func TestSQLUsesTheTagMask(t *testing.T) {
	for expression, skips := range map[string]bool{
		"TAGS = 'Paid'": true,
		"TAGS IS NOT NULL AND TAGS IN ('Paid', 'Sent')": true,
		"a > 1 AND 'Paid' = TAGS OR TAGS = 'Sent'":      true,
		"TAGS = 'Paid' OR a > 1":                        false,
		"NOT (TAGS = 'Sent')":                           false,
		"TAGS NOT IN ('Sent')":                          false,
		"TAGS = 1":                                      false,
		"tags = 'Sent'":                                 false,
	} {
		parsed := mustParse(t, ParseSQL, expression)
		if !parsed.MayMatch(TagMask([]byte("Paid"))) || parsed.MayMatch(TagMask([]byte("Unpaid"))) == skips {
			t.Errorf("%q has the masks %x", expression, parsed.masks)
		}
	}
}

func FuzzParseSQL(f *testing.F) {
	for expression := range verdicts {
		f.Add(expression, []byte(paidOrder))
	}
	for expression := range refusals {
		f.Add(expression, []byte(propertiesOf("a", "0x1.8p1f", "b", "-１２")))
	}
	f.Fuzz(func(t *testing.T, expression string, properties []byte) {
		parsed, err := ParseSQL(expression)
		if len(expression) > MaxLength/4 {
			return // its canonical form may be too long
		}
		if err != nil {
			if !strings.Contains(err.Error(), "column ") {
				t.Fatalf("%v names no column", err)
			}
			return
		}
		matches := parsed.Matches(properties)
		if matches && !parsed.MayMatch(TagMask(lookUp(properties, property.Tag).text)) {
			t.Fatal("the tag mask hides a match")
		}
		again := mustParse(t, ParseSQL, strings.TrimPrefix(parsed.String(), "sql="))
		if again.String() != parsed.String() || again.Matches(properties) != matches {
			t.Fatalf("%s reads back as %s", parsed, again)
		}
	})
}
