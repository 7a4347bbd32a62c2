package transport

import (
	"testing"
	"time"
)

// simulate plays two seconds of rounds that each take roundTime, and in which requests says how many
// came since the last. It returns the requests served, and the share of the time that was paused.
func simulate(g *gatherer, now *time.Time, roundTime time.Duration, requests func(since time.Duration) int) (served int, paused float64) {
	const span = 2 * time.Second
	var pause, pauses time.Duration
	for end := now.Add(span); now.Before(end); {
		*now = now.Add(roundTime)
		count := requests(pause + roundTime)
		g.requests, served = g.requests+count, served+count
		pause = g.pause(*now)
		*now, pauses = now.Add(pause), pauses+pause
	}
	return served, pauses.Seconds() / span.Seconds()
}

func steady(perSecond int) func(time.Duration) int {
	return func(since time.Duration) int { return int(since * time.Duration(perSecond) / time.Second) }
}

func TestOnlyABusyLoopGathers(t *testing.T) {
	g, now := &gatherer{}, time.Unix(1e9, 0)
	if _, paused := simulate(g, &now, 50*time.Microsecond, steady(60_000)); paused < 0.8 {
		t.Errorf("at 60,000 requests a second the loop paused for %.2f of the time", paused)
	}
	if _, paused := simulate(g, &now, 200*time.Microsecond, steady(5000)); paused > 0.03 {
		t.Errorf("at 5,000 requests a second the loop paused for %.2f of the time", paused)
	}
	if _, paused := simulate(g, &now, time.Millisecond, steady(200_000)); paused > 0 {
		t.Errorf("a loop with no time to spare paused for %.2f of it", paused)
	}
}

func TestGatheringGivesWayToClientsThatWait(t *testing.T) {
	const roundTime = 50 * time.Microsecond
	for _, clients := range []int{1, 2, 8, 64} {
		g, now := &gatherer{}, time.Unix(1e9, 0)
		simulate(g, &now, roundTime, steady(60_000))
		waiting := func(time.Duration) int { return clients }
		simulate(g, &now, roundTime, waiting)
		served, _ := simulate(g, &now, roundTime, waiting)
		if unpaused := clients * int(2*time.Second/roundTime); served < unpaused*97/100 {
			t.Errorf("%d waiting clients got %d replies, and would get %d without pauses", clients, served, unpaused)
		}
	}
}

func TestPauseIsBoundedWhenTheClockGoesBack(t *testing.T) {
	g, now := &gatherer{}, time.Unix(1e9, 0)
	simulate(g, &now, 50*time.Microsecond, steady(60_000))
	g.requests++
	if pause := g.pause(now.Add(-time.Hour)); pause > gatherPeriod {
		t.Errorf("paused for %v", pause)
	}
}

func TestNoSecondPauseBeforeTheLoopHasRead(t *testing.T) {
	g, now := &gatherer{}, time.Unix(1e9, 0)
	simulate(g, &now, 50*time.Microsecond, steady(60_000))
	for g.requests += 30; g.pause(now) == 0; g.requests += 30 {
		now = now.Add(100 * time.Microsecond)
	}
	if pause := g.pause(now.Add(gatherPeriod)); pause != 0 {
		t.Errorf("a wake-up without a request paused for %v", pause)
	}
}
