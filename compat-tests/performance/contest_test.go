//go:build verify && linux

package performance

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// figures are the measurements of one round.
type figures map[string]float64

// A side is one contender of a row.
type side struct {
	name   string
	broker *broker
	// round plays and checks one round.
	round func() figures
	// warm, if not nil, is a cheaper round of the same kind that warms a JVM before round does.
	warm func() figures
	// cold sides are measured from their first round.
	cold bool
	// keepsCache leaves the broker's files in the page cache between rounds.
	keepsCache bool
}

// A contest collects the outcomes of one row.
type contest struct {
	*comparison
	row      row
	outcomes map[string]outcome
	// profiler records the round that is being played, if not nil.
	profiler *profiler
}

// watch brackets the part of a round that its figure is about.
func (c *contest) watch() (stop func()) {
	if c.profiler == nil {
		return func() {}
	}
	return c.profiler.enable()
}

// enter makes a side and warms it up, with its broker alone running.
func (c *contest) enter(t *testing.T, b *broker, prepare func() side) (s side) {
	b.alone(t, func() { s = prepare() })
	s.broker = b
	if s.name == "" {
		s.name = b.name
	}
	o := outcome{Run: c.stamp, Figures: map[string][]float64{}}
	if !s.cold && b.Stock {
		o.WarmUp, o.Capped = c.warmJVM(t, s)
	}
	// For every broker, the first round also pays for connections, buffers and files.
	if !s.cold && (!b.Stock || s.warm != nil) {
		c.play(t, s, "warm-up", s.round)
	}
	c.outcomes[s.name] = o
	return s
}

// warmJVM plays rounds until their cost has stopped falling and the compiler has little left to do.
// On one CPU a loaded JVM starves its compiler, which catches up in the quiet after each round.
func (c *contest) warmJVM(t *testing.T, s side) (costs []float64, capped bool) {
	round, limit := s.round, *warmUpCap
	if s.warm != nil {
		round = s.warm
	}
	if !s.broker.warmed {
		s.broker.warmed, limit = true, 2*limit
	}
	for began := time.Now(); ; {
		compiled, started := compilerTime(t, s.broker.pid()), time.Now()
		measured := c.play(t, s, "warm-up", round)
		cost, found := measured[c.row.lines[0].figure]
		if !found {
			cost = measured[brokerCPU]
		}
		costs = append(costs, cost)
		compiling := compilerTime(t, s.broker.pid())-compiled > time.Since(started)/50
		if stoppedFalling(costs) && !compiling {
			return costs, false
		}
		if time.Since(began) > limit {
			return costs, true
		}
	}
}

// play runs one round, and leaves nothing of it for the next to write back or to reclaim.
func (c *contest) play(t *testing.T, s side, kind string, round func() figures) (measured figures) {
	outside := s.broker.alone(t, func() { measured = round() })
	measured[uncountedCPU] = outside.Seconds() * 1000
	if !s.keepsCache {
		for _, pid := range append([]int{s.broker.pid()}, s.broker.replicas...) {
			dropCache(t, pid)
		}
	}
	var parts []string
	for _, figure := range slices.Sorted(maps.Keys(measured)) {
		parts = append(parts, number(measured[figure])+" "+figure)
	}
	t.Logf("%s, %s: %s", s.name, kind, strings.Join(parts, "; "))
	return measured
}

// alternate plays the counted rounds. The order turns round each time, so that drift favours no side.
func (c *contest) alternate(t *testing.T, sides []side) {
	profilers := map[string]*profiler{}
	for _, s := range sides {
		if *profiles && s.broker.name == twinMQ && !s.cold {
			profilers[s.name] = startProfiler(t, s.broker.pid(), c.directory, c.row.name+" "+s.name)
		}
	}
	for range *countedRounds {
		for _, s := range sides {
			c.profiler = profilers[s.name]
			c.record(s.name, c.play(t, s, "counted", s.round))
		}
		slices.Reverse(sides)
	}
	c.profiler = nil
}

func (c *contest) record(side string, measured figures) {
	if _, entered := c.outcomes[side]; !entered {
		c.outcomes[side] = outcome{Run: c.stamp, Figures: map[string][]float64{}}
	}
	for figure, value := range measured {
		c.outcomes[side].Figures[figure] = append(c.outcomes[side].Figures[figure], value)
	}
}

// compare is a whole row with a side on each broker.
func (c *contest) compare(t *testing.T, brokers []*broker, prepare func(*broker) side) {
	var sides []side
	for _, b := range brokers {
		sides = append(sides, c.enter(t, b, func() side { return prepare(b) }))
	}
	c.alternate(t, sides)
}

// readable leaves out the bare server, which has nothing to read or to recover.
func readable(brokers []*broker) []*broker {
	return slices.DeleteFunc(slices.Clone(brokers), func(b *broker) bool { return b.name == bare })
}
