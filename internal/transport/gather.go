package transport

import "time"

// A small request costs a read, a write to the log and a reply, and these system calls cost far more
// than its bytes. A loop that answers at once makes all three for nearly every request. So a busy
// loop pauses between its rounds, as a network card holds back interrupts, and each call serves many.
const (
	// gatherPeriod is the time from one round to the next, and so the most that a request waits.
	gatherPeriod = 500 * time.Microsecond
	// gatherEpoch is the time over which a rate is measured.
	gatherEpoch = 20 * time.Millisecond
	// busyRate is the requests a second from which a pause gathers enough to pay.
	busyRate = 7500
	// Clients that wait for each reply are slowed by a pause. Gathering ends when the rate stays below
	// this share of what it was without.
	keptShare = 0.85
	// epochsPerProbe is how long gathering goes on before the rate without it is measured again.
	epochsPerProbe = 50
	// longestRest is the most epochs between two attempts that do not pay.
	longestRest = 128
)

// gatherer decides when a loop pauses. It is used only on its loop.
type gatherer struct {
	// requests counts those handled since the epoch began.
	requests int
	// pausedAt is what requests was at the last pause.
	pausedAt  int
	epochFrom time.Time
	lastRound time.Time

	active bool
	// eagerRate is that of the last epoch without pauses.
	eagerRate float64
	// These count epochs, but for pauses.
	gathered, slow, rest, nextRest, pauses int
}

// pause returns how long to wait, given that all replies are out.
func (g *gatherer) pause(now time.Time) time.Duration {
	// gnet runs all wake-ups before it reads again, so one pause for each would keep requests waiting without end.
	if g.requests == g.pausedAt {
		return 0
	}
	// A lone waiting client shows within a few pauses, and must not sit out a whole epoch of them.
	const pausesToJudge, leastPerPause = 8, 2
	fruitless := g.pauses >= pausesToJudge && g.requests < leastPerPause*g.pauses
	if elapsed := now.Sub(g.epochFrom); elapsed >= gatherEpoch || elapsed < 0 || fruitless {
		g.endEpoch(float64(g.requests) / elapsed.Seconds())
		g.requests, g.pausedAt, g.pauses, g.epochFrom = 0, g.pausedAt-g.requests, 0, now
	}
	wait := min(g.lastRound.Add(gatherPeriod).Sub(now), gatherPeriod)
	if !g.active || wait < gatherPeriod/8 {
		g.lastRound = now
		return 0
	}
	g.lastRound = now.Add(wait)
	g.pausedAt, g.pauses = g.requests, g.pauses+1
	return wait
}

func (g *gatherer) endEpoch(rate float64) {
	if !g.active {
		g.rest--
		g.active, g.eagerRate, g.gathered, g.slow = g.rest < 0 && rate >= busyRate, rate, 0, 0
		return
	}
	if g.slow++; rate >= keptShare*g.eagerRate {
		g.slow = 0
		g.gathered++
	}
	// One slow epoch may be a sync or a garbage collection, so gathering that has paid gets more.
	switch {
	case g.slow > min(g.gathered, 2):
		if g.gathered > 2 {
			g.nextRest = 0
		}
		g.active, g.rest, g.nextRest = false, g.nextRest, min(2*g.nextRest+1, longestRest)
	case g.gathered >= epochsPerProbe:
		g.active, g.rest, g.nextRest = false, 0, 0
	}
}
