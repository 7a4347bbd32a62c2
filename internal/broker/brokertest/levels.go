package brokertest

import (
	"slices"
	"testing"

	"github.com/twinmq/twinmq/internal/broker/codec"
	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/store"
)

// foundLevel takes the format level from the first fact of a new log.
type foundLevel int

func (*foundLevel) Encoder() codec.Encoder { return nil }

func (l *foundLevel) Emit(_ store.Kind, body codec.Encoder) {
	*l = foundLevel((&codec.Decoder{Rest: body}).Uint())
}

// CheckLevels fails unless the names that the code can store are those that the format levels have added, from
// the first to the newest. The list of a level that has been released never changes.
func CheckLevels(t testing.TB, what string, present []string, addedByLevel ...[]string) {
	t.Helper()
	var newest foundLevel
	if state.Found(&newest, [16]byte{}); len(addedByLevel) != int(newest) {
		t.Errorf("the %s are listed for %d levels, and newestLevel is %d", what, len(addedByLevel), newest)
	}
	listed := slices.Concat(addedByLevel...)
	for _, name := range present {
		if !slices.Contains(listed, name) {
			t.Errorf("%s is new among the %s: raise newestLevel and list it for that level, as docs/architecture.md says under Formats", name, what)
		}
	}
	for _, name := range listed {
		if !slices.Contains(present, name) {
			t.Errorf("%s is gone from the %s, and stored data may hold it", name, what)
		}
	}
}
