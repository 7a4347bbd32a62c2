package filter

import (
	"strconv"
	"strings"
	"testing"
)

func TestMaskRarelyPassesAnotherTag(t *testing.T) {
	tags, _ := ParseTags("tag-0")
	passed := 0
	for index := 1; index <= 10_000; index++ {
		if tags.MayMatch(TagMask([]byte("tag-" + strconv.Itoa(index)))) {
			passed++
		}
	}
	if passed > 30 {
		t.Fatalf("%d of 10,000 other tags pass", passed)
	}
}

// Masks are on disk, so a changed function would hide stored messages from filters.
func TestTagMaskIsStable(t *testing.T) {
	if mask := TagMask([]byte("Paid")); mask != 0x44000000000000 {
		t.Fatalf("the mask is %#x", mask)
	}
}

// Readers whose filters have the same form skip the same offsets unread.
func TestOtherTagsHaveAnotherCanonicalForm(t *testing.T) {
	first, _ := ParseTags("a| || b")
	second, _ := ParseTags("a || |b")
	if first.String() == second.String() {
		t.Fatalf("both are %s", first)
	}
}

func FuzzParseTags(f *testing.F) {
	f.Add(" a || b||", "b")
	f.Add("*", "")
	f.Add("a|b", "a")
	f.Fuzz(func(t *testing.T, expression, tag string) {
		tags, err := ParseTags(expression)
		if err != nil || tags == nil || strings.ContainsAny(tag, "\x01\x02") || !tags.Matches(propertiesOf("TAGS", tag)) {
			return
		}
		if !strings.Contains(expression, tag) || !tags.MayMatch(TagMask([]byte(tag))) {
			t.Fatalf("%q and the tag %q disagree", expression, tag)
		}
	})
}
