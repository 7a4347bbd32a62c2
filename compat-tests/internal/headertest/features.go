package headertest

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/twinmq/twinmq/compat-tests/internal/kafkatest"
	"github.com/twinmq/twinmq/compat-tests/internal/scenario"
)

// Each feature below runs up to the kill, and returns what follows it.

func (r *run) delays() (end func()) {
	t, delayed := r.t, r.newTopic("delayed")
	topic, born := delayed.topic, Now().Add(-time.Minute)
	sent := Now()
	due := sent.Add(overKill)
	timers := []*kgo.Record{
		Record(topic, "by level", "twinmq-delay-level", "2"),
		Record(topic, "by duration", "twinmq-delay", overKill.String()),
		Record(topic, "by Unix time", "twinmq-deliver-at", Milliseconds(due)),
		Record(topic, "by date", "twinmq-deliver-at", due.In(time.FixedZone("", 8*3600)).Format(time.RFC3339Nano)),
	}
	for _, timer := range timers {
		timer.Key, timer.Timestamp = []byte("o-1"), born
		timer.Headers = append(timer.Headers, Record("", "", "twinmq-tag", "Unpaid", "region", "eu").Headers...)
		r.notBefore[string(timer.Value)] = due
	}
	const toCancel = 2 * overKill
	r.send(slices.Concat(timers, []*kgo.Record{
		Timer(topic, "cancelled before the kill", toCancel), Timer(topic, "cancelled after the kill", toCancel),
		Timer(topic, "kept", toCancel), Timer(topic, "next year", 366*24*time.Hour),
	})...)

	// On a slow machine a cancel can come too late, and then proves nothing.
	var raced []string
	cancel := func(id string) {
		if r.send(Action(topic, "cancel", id)); time.Since(sent) >= toCancel {
			raced = append(raced, id)
		}
	}
	cancel("cancelled before the kill")
	return func() {
		cancel("cancelled after the kill")
		for _, timer := range timers {
			released := delayed.await(string(timer.Value), 1)
			require.Equal(t, "o-1", string(released.Key))
			require.Equal(t, map[string]string{"twinmq-tag": "Unpaid", "region": "eu", "twinmq-born-at": Milliseconds(born)}, Headers(released))
			require.WithinRange(t, released.Timestamp, due, time.Now(), "the timestamp of %q", timer.Value)
		}
		r.toForward = append(r.toForward, delayed.await("kept", 1))
		stored := kafkatest.Values(delayed.records())
		raced = slices.DeleteFunc(raced, func(id string) bool { return !slices.Contains(stored, id) })
		delayed.expect(slices.Concat(kafkatest.Values(timers), raced, []string{"kept"})...)
	}
}

// mixedBatches leaves holes at a batch's start, in its middle and at the end of the partition.
func (r *run) mixedBatches() (end func()) {
	t, mixed := r.t, r.newTopic("mixed")
	topic := mixed.topic
	var want []string
	sendMixed := func() {
		scenario.Eventually(t, func() error {
			name := scenario.Name("batch")
			first, second := Record(topic, name+" first"), Record(topic, name+" second")
			r.send(Half(topic, "nobody", name+" half"), first, Timer(topic, name+" timer", time.Hour), Action(topic, "cancel", "none"),
				second, Timer(topic, name+" tail", time.Hour))
			for _, ordinary := range []*kgo.Record{first, second} {
				require.Equal(t, ordinary.Offset, mixed.await(string(ordinary.Value), 1).Offset, "the offset of %q", ordinary.Value)
				want = append(want, string(ordinary.Value))
			}
			if second.Offset != first.Offset+3 {
				return fmt.Errorf("the client split the batch, and got the offsets %d and %d", first.Offset, second.Offset)
			}
			return nil
		})
	}
	sendMixed()
	sendMixed()
	return func() {
		sendMixed()
		r.send(Timer(topic, "released", time.Millisecond))
		want = append(want, "released")
		mixed.expect(want...)
		r.read(topic, false).expect(want...)
	}
}

func (r *run) halfMessages() (end func()) {
	t, payments := r.t, r.newTopic("payments")
	topic := payments.topic
	r.send(Half(topic, "nobody", "committed"), Half(topic, "nobody", "rolled back"),
		Half(topic, "nobody", "committed after the kill"), Half(topic, "nobody", "rolled back after the kill"),
		Half(topic, "pay", "answered", "region", "eu"), Half(topic, "pay", "unanswered"))
	require.Empty(t, Log(t, r.addr, topic, 0), "half messages are hidden")
	r.send(Action(topic, "commit", "committed"), Action(topic, "rollback", "rolled back"))
	payments.expect("committed")

	checks := r.read(".CHECK.pay", true)
	check := checks.await("answered", 1)
	require.Subset(t, Headers(check), map[string]string{"twinmq-id": "answered", "twinmq-origin-topic": topic, "region": "eu"})
	return func() {
		r.send(Action(Headers(check)["twinmq-origin-topic"], "commit", Headers(check)["twinmq-id"]))
		r.send(Action(topic, "commit", "committed after the kill"), Action(topic, "rollback", "rolled back after the kill"))
		// The first verdict has won.
		r.send(Action(topic, "commit", "committed"), Action(topic, "commit", "rolled back"), Action(topic, "commit", "rolled back after the kill"))
		payments.expect("committed", "answered", "committed after the kill")

		checks.await("unanswered", maxChecks)
		scenario.Await(t, "whether a message is parked", true, func() bool { return len(Log(t, r.addr, ParkedTopic, 0)) > 0 })
		parked := r.read(ParkedTopic, false).await("unanswered", 1)
		require.Subset(t, Headers(parked), map[string]string{"twinmq-id": "unanswered", "twinmq-origin-topic": topic})
		r.send(Action(topic, "commit", "unanswered"))
		payments.expect("committed", "answered", "committed after the kill", "unanswered")
		r.toForward = append(r.toForward, check, parked, payments.await("answered", 1))
	}
}

func (r *run) retries() (end func()) {
	t, shipments := r.t, r.newTopic("shipments")
	topic := shipments.topic
	failing := Record(topic, "failing", "twinmq-tag", "Paid", "region", "eu")
	failing.Key = []byte("o-2")
	r.send(failing, Record(topic, "hopeless"))
	requireCopy := func(consumed *kgo.Record, times int) {
		t.Helper()
		require.Equal(t, "o-2", string(consumed.Key))
		require.Subset(t, Headers(consumed), map[string]string{
			"twinmq-tag": "Paid", "region": "eu", "twinmq-origin-topic": topic, "twinmq-reconsume-times": strconv.Itoa(times),
		})
		require.NotContains(t, Headers(consumed), "twinmq-source")
	}

	consumed := shipments.await("failing", 1)
	retries := r.read(".RETRY.ship", true)
	times, sent := 0, Now()
	sendBack := func(headers ...string) {
		times, sent = times+1, Now()
		r.send(SendBack(retries.topic, consumed, headers...))
	}
	receive := func(wait time.Duration) {
		consumed = retries.await("failing", times)
		requireCopy(consumed, times)
		require.WithinRange(t, consumed.Timestamp, sent.Add(wait), time.Now(), "the time of retry %d", times)
	}
	for times < maxRetries/2 {
		sendBack()
		receive(backoff)
	}
	r.send(SendBack(".DLQ.ship", shipments.await("hopeless", 1)))
	sendBack("twinmq-delay", overKill.String())
	return func() {
		receive(overKill)
		for times < maxRetries {
			sendBack()
			receive(backoff)
		}
		sendBack()
		AwaitLog(t, r.addr, ".DLQ.ship", "hopeless", "failing")
		dead := r.read(".DLQ.ship", true)
		dead.expect("hopeless", "failing")
		requireCopy(dead.await("failing", 1), maxRetries+1)
		retries.expect(slices.Repeat([]string{"failing"}, maxRetries)...)
		shipments.expect("failing", "hopeless")
		r.toForward = append(r.toForward, consumed, dead.await("hopeless", 1))
	}
}
