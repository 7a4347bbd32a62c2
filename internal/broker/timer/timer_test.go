package timer

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twinmq/twinmq/internal/broker/codec"
)

func TestBitmapAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var bitmap Bitmap
	model := map[int64]bool{}
	for round := range 3000 {
		offset := random.Int64N(1500) + 100_000*random.Int64N(2)
		bitmap.Set(offset, round < 1500 || random.IntN(4) == 0)
		if delete(model, offset); bitmap.Has(offset) {
			model[offset] = true
		}
		if round%500 == 0 {
			bitmap = DecodeBitmap(&codec.Decoder{Rest: bitmap.Encode(nil)})
		}
		from := random.Int64N(2000)
		to := from + random.Int64N(1<<random.IntN(19))
		count, lowest := int64(0), int64(math.MaxInt64)
		for present := range model {
			if lowest = min(lowest, present); from <= present && present < to {
				count++
			}
		}
		if bitmap.Count(from, to) != count || bitmap.Lowest() != lowest || bitmap.Len() != int64(len(model)) {
			t.Fatalf("round %d: %d in %d to %d, lowest %d, %d in all; want %d, %d, %d",
				round, bitmap.Count(from, to), from, to, bitmap.Lowest(), bitmap.Len(), count, lowest, len(model))
		}
	}
}

func TestScheduleGivesWhatIsDueInOrderAndOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	schedule := NewSchedule()
	var model []Item
	for now := range int64(300) {
		for range random.IntN(20) {
			item := Item{Due: now + random.Int64N(30), Offset: random.Int64N(5)}
			schedule.Add(item)
			model = append(model, item)
		}
		slices.SortFunc(model, func(a, b Item) int { return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Offset, b.Offset)) })
		model = slices.Compact(model)
		taken := schedule.Take(now, math.MaxInt)
		if len(taken) > len(model) || !slices.Equal(taken, model[:len(taken)]) || len(model) > len(taken) && model[len(taken)].Due <= now ||
			len(taken) > 0 && taken[len(taken)-1].Due > now {
			t.Fatalf("at %d it gives %v of %v", now, taken, model)
		}
		model = model[len(taken):]
	}
}
