//go:build verify

package crash

import "testing"

func TestFiftyKills(t *testing.T) { runInBothFlushModes(t, 50) }

func TestFiftyKillsWithDeferredMessages(t *testing.T) { runDeferredInBothFlushModes(t, 50) }
