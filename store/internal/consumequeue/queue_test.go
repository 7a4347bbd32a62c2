package consumequeue

import (
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/twinmq/twinmq/internal/vfs/memfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The queue has gaps and spans several files, and is trimmed and restored on the way.
func TestScansAgreeWithAPlainList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	files := memfs.New()
	set := New(files, "/queues")
	var live []int64
	var end int64
	for round := range 40 {
		queue := set.Queue(7)
		for range random.IntN(10_000) {
			entry := Entry{BaseOffset: end + random.Int64N(2)*random.Int64N(100), Span: 1 + random.Int32N(3), Size: 1}
			queue.Append(entry)
			end = entry.EndOffset()
			live = append(live, end)
		}
		if round%4 == 3 {
			cut := random.IntN(len(live))
			queue.Trim(live[cut])
			live = live[cut+1:]
			must(t, queue.Advance(0))
			must(t, set.Tidy())
		}
		if round%5 == 4 {
			snapshot := set.Snapshot()
			must(t, set.Flush())
			set = New(files, "/queues")
			must(t, set.Restore(snapshot))
			queue = set.Queue(7)
		}
		offset := int64(0)
		for range 50 {
			// Half the reads go on from the last, which takes the hints.
			if random.IntN(2) == 0 {
				offset = random.Int64N(end + 1)
			}
			want := live[sort.Search(len(live), func(index int) bool { return live[index] > offset }):]
			want = want[:min(len(want), 1+random.IntN(200))]
			var got []int64
			must(t, queue.Scan(offset, func(entry Entry) (bool, error) {
				got, offset = append(got, entry.EndOffset()), entry.EndOffset()
				return len(got) < len(want), nil
			}))
			if !slices.Equal(got, want) {
				t.Fatalf("round %d: got ends %v, want %v", round, got, want)
			}
		}
	}
	state := set.Queue(7).snapshot()
	if kept := len(files.Paths("/queues")); state.first < entriesPerFile || int64(kept) != state.count/entriesPerFile-state.first/entriesPerFile+1 {
		t.Fatalf("%d files hold entries %d to %d", kept, state.first, state.count)
	}
}
