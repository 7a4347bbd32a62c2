package filter

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/twinmq/twinmq/internal/property"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

// recordedVerdicts is written by `go test -tags verify -run TestAgainstRocketMQ -record`.
const recordedVerdicts = "testdata/rocketmq-verdicts.json"

// trial is a set of messages, and what rocketmq-filter said of expressions over them.
type trial struct {
	Messages []map[string]string `json:"messages"`
	// A case is an expression and its verdict: refused, unread, or a letter of outcomes for each message.
	Cases [][2]string `json:"cases"`
}

const (
	refused = "refused"
	// unread marks an expression that RocketMQ accepts without reading it to the end. ParseSQL refuses it.
	unread = "unread"
)

// outcomes tells FALSE, NULL and an exception apart, although none is a match: NOT and OR would.
var outcomes = map[kind]byte{kindTrue: 'T', kindFalse: 'F', kindNull: 'N', kindFailure: 'E'}

// check compares every case, and counts what it saw by outcome.
func (r *trial) check(t *testing.T, seen map[string]int) {
	t.Helper()
	messages := make([]rocketmq.Properties, len(r.Messages))
	for index, message := range r.Messages {
		for _, name := range slices.Sorted(maps.Keys(message)) {
			messages[index] = rocketmq.AppendProperty(messages[index], name, message[name])
		}
	}
	for _, each := range r.Cases {
		expression, want := each[0], each[1]
		parsed, err := ParseSQL(expression)
		if invalid := want == refused || want == unread; invalid != (err != nil) {
			t.Errorf("%q: RocketMQ says %s, and ParseSQL %v", expression, want, err)
			continue
		} else if invalid {
			seen[want]++
			continue
		}
		seen["accepted"]++
		for index, properties := range messages {
			seen[want[index:index+1]]++
			got := outcomes[parsed.condition.test(properties)]
			selected := parsed.MayMatch(TagMask([]byte(r.Messages[index][property.Tag]))) && parsed.Matches(properties)
			if got != want[index] || selected != (got == 'T') {
				t.Errorf("%q on %q: RocketMQ says %c; got %c, selected %t", expression, r.Messages[index], want[index], got, selected)
				break
			}
		}
	}
}

// requireEveryOutcome keeps a comparison from passing on a generator that has gone dull.
func requireEveryOutcome(t *testing.T, seen map[string]int, atLeast int) {
	t.Helper()
	t.Log(seen)
	for _, outcome := range []string{"accepted", refused, unread, "T", "F", "N", "E"} {
		if seen[outcome] < atLeast {
			t.Errorf("only %d cases are %s", seen[outcome], outcome)
		}
	}
}

func TestRecordedVerdictsOfRocketMQ(t *testing.T) {
	content, err := os.ReadFile(recordedVerdicts)
	if err != nil {
		t.Fatal(err)
	}
	var recorded trial
	if err := json.Unmarshal(content, &recorded); err != nil {
		t.Fatal(err)
	}
	seen := map[string]int{}
	recorded.check(t, seen)
	requireEveryOutcome(t, seen, 5)
}
