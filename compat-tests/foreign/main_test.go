//go:build compat

package foreign

import (
	"flag"
	"fmt"
	"log"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

// patience bounds every wait. Only a failing test reaches it.
const patience = 90 * time.Second

func TestMain(m *testing.M) {
	// Scenarios mostly wait on their clients' timers, so more run at once than a small machine has cores.
	// The command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	harness.Main(m)
}

var lastName atomic.Int64

// unique returns a name that no other test uses, because all tests share a real broker.
func unique(prefix string) string {
	return fmt.Sprintf("%s-%d", prefix, lastName.Add(1))
}

// forEach runs a scenario once for each client.
func forEach(t *testing.T, clients []client, scenario func(*testing.T, client)) {
	t.Parallel()
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			scenario(t, c)
		})
	}
}
