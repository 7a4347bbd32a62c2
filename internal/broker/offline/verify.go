package offline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twinmq/twinmq/internal/broker/state"
	"github.com/twinmq/twinmq/internal/replication"
	"github.com/twinmq/twinmq/internal/rocketmqconfig"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/protocol/kafka"
	"github.com/twinmq/twinmq/store"
)

// Finding is something wrong with a file.
type Finding = store.Finding

// Report is what is wrong with a directory, and what a repair would give up.
type Report struct {
	Damaged  bool      `json:"damaged"`
	Findings []Finding `json:"findings"`
	Losses   []Loss    `json:"losses"`
	// Member is set if the directory belongs to a member of a group.
	Member bool `json:"member"`
	// Entries and Batches count the sound ones that were read.
	Entries int64 `json:"entries"`
	Batches int64 `json:"batches"`

	salvage store.Salvage
	// kept has the files that hold anything which a repair leaves out, and liveBytes is about what it writes.
	kept      map[string]bool
	liveBytes int64
	noStore   bool
}

// Loss is one thing that a repair gives up. Text says all of it.
type Loss struct {
	// Kind is messages, skipped, transaction, timers, half, topic, view, facts or fact.
	Kind      string `json:"kind"`
	Topic     string `json:"topic,omitempty"`
	Partition *int   `json:"partition,omitempty"`
	// First and Last are offsets, both included.
	First *int64 `json:"first,omitempty"`
	Last  *int64 `json:"last,omitempty"`
	Text  string `json:"text"`
}

// Verify reads every file that a broker or name server would.
func (d *Directory) Verify(ctx context.Context) (*Report, error) {
	report := &Report{Findings: []Finding{}, Losses: []Loss{}, kept: map[string]bool{}}
	hasValues, err := d.verifyValues(report)
	if err != nil {
		return nil, err
	}
	inspection, err := store.Inspect(d.FS, d.DataDir)
	if report.noStore = errors.Is(err, store.ErrNoStore); report.noStore && hasValues {
		return report, nil
	} else if err != nil {
		return nil, err
	}
	defer inspection.Close()
	if err := report.survey(ctx, inspection); err != nil {
		return nil, err
	}
	identity, err := replication.LoadIdentity(vfs.Salvaging(d.FS), d.DataDir)
	if errors.Is(err, replication.ErrIdentityDamaged) {
		report.note(Finding{File: filepath.Join(d.DataDir, replication.IdentityFile), Problem: "the file does not match its checksum"})
	} else if err != nil {
		return nil, err
	}
	report.Member = inspection.Grouped() || identity == nil || identity.ID != 0
	return report, inspection.CheckDerived(report.note)
}

func (d *Directory) verifyValues(report *Report) (found bool, err error) {
	path := filepath.Join(d.DataDir, rocketmqconfig.ValueFile)
	text, err := vfs.ReadFile(vfs.Salvaging(d.FS), path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, err = rocketmqconfig.DecodeValues(text)
	if _, later := errors.AsType[rocketmqconfig.VersionError](err); later {
		return true, fmt.Errorf("%s: %w", path, err)
	} else if err != nil {
		finding := Finding{File: path, Problem: err.Error()}
		if syntax, located := errors.AsType[*json.SyntaxError](err); located {
			finding.Byte = max(syntax.Offset-1, 0)
		}
		report.note(finding)
	}
	return true, nil
}

func (r *Report) note(finding Finding) {
	r.Findings, r.Damaged = append(r.Findings, finding), r.Damaged || !finding.Torn
	if !finding.Derived {
		r.kept[finding.File] = true
	}
}

func (r *Report) lose(kind, format string, arguments ...any) {
	r.Losses = append(r.Losses, Loss{Kind: kind, Text: fmt.Sprintf(format, arguments...)})
}

// survey replays all that can be read.
func (r *Report) survey(ctx context.Context, inspection *store.Inspection) error {
	salvage, refusals := state.NewSalvage(), map[string]int{}
	starts, err := inspection.Walk(store.Visitor{
		Finding: r.note, Lost: salvage.Lose,
		Entry: func(string, int64, store.Stamp) error {
			r.Entries++
			return ctx.Err()
		},
		Gap: func(file string, bytes int64) {
			const others = "topics, offsets, verdicts, cancellations, transactions' outcomes, migrations, users and rules"
			if salvage.Gap(bytes); bytes == 0 {
				r.lose("facts", "all facts from before the log's present start, and the timers and half messages in the archive: %s are as the rest of the log tells", others)
			} else {
				r.lose("facts", "whatever the unreadable part of %s held; any delayed or half message there is lost, and any change there to %s is undone", file, others)
			}
		},
		Fact: func(found *store.Found) error {
			refused, err := r.take(salvage, found)
			if refused != nil {
				name, _ := state.Describe(found.Fact)
				refusals[fmt.Sprintf("%q in %s (%v)", name, found.File, refused)]++
				r.kept[found.File] = true
			}
			return cmp.Or(err, ctx.Err())
		},
	})
	if err != nil {
		return err
	}
	for _, what := range slices.Sorted(maps.Keys(refusals)) {
		r.lose("fact", "the fact %s, which rests on a lost one; count: %d", what, refusals[what])
	}
	result := salvage.Finish(starts)
	r.salvage = result.Salvage
	r.salvage.Digest = inspection.Digest()
	r.listQueues(salvage, result)
	r.listOthers(salvage, result)
	return nil
}

func (r *Report) take(salvage *state.Salvage, found *store.Found) (refused, err error) {
	const indexBytes = 128
	if found.Batch != nil {
		r.Batches++
	}
	if found.Live {
		r.liveBytes += int64(len(found.Body)+3*len(found.Batch.Keys)) + indexBytes
	}
	if !found.Replayed {
		return nil, nil
	}
	if refused, err = salvage.Take(found.Fact, found.Time); found.Archived == nil {
		return refused, err
	}
	// The archive has none of the facts that went with its batches.
	if queue, header := found.Fact.Batch(); queue == state.DeferredQueue {
		salvage.Lose(queue, header.BaseOffset(), header.BaseOffset()+1)
	} else if header.Attributes()&kafka.Control != 0 {
		salvage.CloseByMarker(queue, found.Batch.Records)
	}
	return refused, err
}

func (r *Report) loseOffsets(kind string, queue *state.Queue, span state.Span, what string) {
	first, last := span.From, span.To-1
	r.Losses = append(r.Losses, Loss{
		Kind: kind, Topic: queue.Topic.Name, Partition: &queue.Index, First: &first, Last: &last,
		Text: fmt.Sprintf("topic %s partition %d offsets %d to %d: %s", queue.Topic.Name, queue.Index, first, last, what),
	})
}

func (r *Report) listQueues(salvage *state.Salvage, result state.Salvaged) {
	queues := slices.SortedFunc(maps.Values(salvage.Queues), func(a, b *state.Queue) int {
		return cmp.Or(cmp.Compare(a.Topic.Name, b.Topic.Name), cmp.Compare(a.Index, b.Index))
	})
	for _, queue := range queues {
		for _, span := range salvage.Lost[queue.ID] {
			if span.From = max(span.From, result.Queues[queue.ID].Start); span.From < span.To {
				r.loseOffsets("messages", queue, span, "the messages are lost")
			}
		}
	}
	for _, abandoned := range salvage.Abandoned {
		if queue := salvage.Queues[abandoned.Queue]; queue != nil {
			r.loseOffsets("transaction", queue, state.Span{From: abandoned.FirstOffset, To: abandoned.MarkerOffset},
				fmt.Sprintf("producer %d's transaction has no outcome left, so its messages count as aborted", abandoned.ProducerID))
		}
	}
	for _, queue := range queues {
		if span, skipped := result.Skipped[queue.ID]; skipped {
			r.loseOffsets("skipped", queue, span, "any that were handed out are lost, and none will be used again")
		}
		if salvage.Gapped && strings.HasPrefix(queue.Topic.Name, state.FoundPrefix) {
			r.lose("topic", "the name and settings of a topic; the messages of one of its partitions will be in %s", queue.Topic.Name)
			r.Losses[len(r.Losses)-1].Topic = queue.Topic.Name
		}
	}
}

func (r *Report) listOthers(salvage *state.Salvage, result state.Salvaged) {
	if result.Timers > 0 {
		r.lose("timers", "%d pending delayed messages or retries", result.Timers)
	}
	if salvage.UnseenDeferred > 0 {
		r.lose("timers", "up to %d delayed messages, retries or half messages that were stored in an unreadable part", salvage.UnseenDeferred)
	}
	for _, half := range result.Halves {
		if half.Group == "" {
			r.lose("half", "a transaction's deferred message for topic %s", half.Queue.Topic.Name)
		} else {
			r.lose("half", "the pending message %q of topic %s, from producer group %q", half.ID, half.Queue.Topic.Name, half.Group)
		}
	}
	for _, view := range slices.Sorted(slices.Values(result.Views)) {
		r.lose("view", "the view %s, whose source is lost", view)
	}
	for _, id := range slices.Sorted(maps.Keys(salvage.Straddling)) {
		r.lose("transaction", "perhaps a part or the outcome of a transaction of %q, which was under way", id)
	}
}
