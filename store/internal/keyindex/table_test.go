package keyindex

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twinmq/twinmq/internal/vfs/memfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Few keys repeat across many blocks and runs, while runs are merged, pruned and reopened.
func TestSearchesAgreeWithASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	files := memfs.New()
	table, err := Open(files, "/index", nil)
	must(t, err)
	key := func() uint64 { return random.Uint64N(40) << (58 * random.IntN(2)) }
	var model []Entry
	var offset int64
	for round := range int64(60) {
		for range random.IntN(800) {
			offset++
			entry := Entry{Key: key(), Time: round, Queue: random.Uint64N(3), Offset: offset}
			table.Add(entry)
			model = append(model, entry)
		}
		live := func(entry *Entry) bool { return entry.Time >= round-25 }
		if table.Freeze(); round%3 > 0 {
			must(t, table.Flush())
			_, err := table.Sweep(uint64(round))
			must(t, errors.Join(err, table.Maintain(t.Context(), live)))
		}
		if round%15 == 14 {
			table, err = Open(files, "/index", table.Snapshot())
			must(t, err)
		}
		model = slices.DeleteFunc(model, func(entry Entry) bool { return !live(&entry) })
		slices.SortFunc(model, Compare)
		for range 10 {
			one := key()
			span := Span{From: Entry{Key: one, Time: round - random.Int64N(26)}, To: Entry{Key: one, Time: round - random.Int64N(5), Queue: 1}}
			span.Limit, span.Last = 1+random.IntN(400), random.IntN(2) == 0
			wide := random.IntN(3) == 0
			if wide {
				span.To.Key, span.Limit = max(one, key()), math.MaxInt32
			}
			got, err := table.Search(span)
			must(t, err)
			got = slices.DeleteFunc(got, func(entry Entry) bool { return wide && !live(&entry) })
			want := span.trim(slices.DeleteFunc(slices.Clone(model), func(entry Entry) bool { return !span.holds(&entry) }))
			if !slices.Equal(got, want) {
				t.Fatalf("round %d: %+v gives %d entries, want %d", round, span, len(got), len(want))
			}
		}
	}
	for round := range uint64(40) {
		_, err := table.Sweep(60 + round)
		must(t, errors.Join(err, table.Maintain(t.Context(), func(*Entry) bool { return false })))
	}
	if left := files.Paths("/index"); len(left) > 0 {
		t.Fatalf("%q are left when nothing is live", left)
	}
}
