package broker_test

import (
	"bytes"
	"strings"
	"sync"
	"testing"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/vfs/memfs"
)

func TestARestoreThatIsKilledAnywhereCanBeRunAgain(t *testing.T) {
	n := newNode(t, broker.Options{})
	n.create("orders", 1, nil)
	n.produce("orders", "first", "second")
	var backup bytes.Buffer
	must(t, n.Backup(&backup))
	restore := func(files *memfs.FS) error {
		options := n.options
		options.FS = files
		return broker.Restore(options, bytes.NewReader(backup.Bytes()))
	}

	var mu sync.Mutex
	var killed []*memfs.FS
	whole := memfs.New()
	whole.SetHook(func(memfs.Operation, string) error {
		mu.Lock()
		defer mu.Unlock()
		killed = append(killed, whole.AfterKill())
		return nil
	})
	must(t, restore(whole))
	// The last change comes after the restore has taken effect.
	refusals := 0
	for _, files := range killed[:len(killed)-1] {
		options := n.options
		options.FS = files.AfterKill()
		if opened, err := broker.Open(options); err != nil {
			equal(t, err.Error(), strings.Contains(err.Error(), "a restore was cut short"), true)
			refusals++
		} else {
			equal(t, "the files of a restore that has not begun", len(files.Paths("/data/incoming")), 0)
			equal(t, "its topic", opened.Topic("orders"), nil)
			must(t, opened.Close())
		}
		must(t, restore(files))
		n.stop()
		n.start(files)
		n.expectValues("orders", []string{"first", "second"})
	}
	equal(t, "whether any start was refused", refusals > 0, true)
}
