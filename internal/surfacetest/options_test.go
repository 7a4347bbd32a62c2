package surfacetest

import (
	"reflect"
	"testing"

	"github.com/twinmq/twinmq"
	"github.com/twinmq/twinmq/sdk"
)

// Once programs compare a struct, it can gain no slice, map or function.
func TestOptionsCannotBeCompared(t *testing.T) {
	for _, options := range []any{twinmq.Config{}, sdk.Credentials{}, sdk.Inbox{}, sdk.Message{}, sdk.Source{}, sdk.Subscription{}} {
		if reflect.TypeOf(options).Comparable() {
			t.Errorf("%T is comparable", options)
		}
	}
}
