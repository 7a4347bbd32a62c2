package performance

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	twinMQ   = "TwinMQ"
	kafka    = "Kafka"
	rocketMQ = "RocketMQ"
)

// A line of the table compares one figure of TwinMQ with that of a peer.
type line struct {
	subject, figure, peer string
	// TwinMQ's goal is at most maxRatio of the peer's figure, or else below limit; 0 is no goal.
	maxRatio, limit float64
}

// samples holds the values of each figure, of which the table shows the median.
type samples map[sampleKey][]float64

type sampleKey struct{ broker, subject, figure string }

func (s samples) add(broker, subject, figure string, value float64) {
	key := sampleKey{broker, subject, figure}
	s[key] = append(s[key], value)
}

// markdown leaves out the lines for which nothing was measured.
func (s samples) markdown(lines []line) string {
	var text strings.Builder
	text.WriteString("| Row | Figure | TwinMQ | Peer | TwinMQ / peer | Goal |\n|---|---|---|---|---|---|\n")
	for _, l := range lines {
		own, peer := s[sampleKey{twinMQ, l.subject, l.figure}], s[sampleKey{l.peer, l.subject, l.figure}]
		if len(own) == 0 && len(peer) == 0 {
			continue
		}
		ratio := math.NaN()
		if len(own) > 0 && len(peer) > 0 {
			ratio = median(own) / median(peer)
		}
		goal := ""
		if l.maxRatio > 0 {
			goal = "ratio at most " + number(l.maxRatio) + verdict(!math.IsNaN(ratio), ratio <= l.maxRatio)
		} else if l.limit > 0 {
			goal = "under " + number(l.limit) + verdict(len(own) > 0, len(own) > 0 && median(own) < l.limit)
		}
		fmt.Fprintf(&text, "| %s | %s | %s | %s: %s | %s | %s |\n",
			l.subject, l.figure, spread(own), l.peer, spread(peer), number(ratio), goal)
	}
	return text.String()
}

func verdict(known, met bool) string {
	switch {
	case !known:
		return ""
	case met:
		return ": met"
	default:
		return ": **missed**"
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// spread shows the median, and the least and greatest if there are several values.
func spread(values []float64) string {
	switch len(values) {
	case 0:
		return "not run"
	case 1:
		return number(values[0])
	default:
		return fmt.Sprintf("%s (%s to %s)", number(median(values)), number(slices.Min(values)), number(slices.Max(values)))
	}
}

// number rounds to three significant digits, without an exponent.
func number(value float64) string {
	if math.IsNaN(value) {
		return ""
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func TestTableShowsMediansSpreadAndGoals(t *testing.T) {
	s := samples{
		{twinMQ, "small", "CPU"}: {9, 2, 4}, {kafka, "small", "CPU"}: {30, 50, 40},
		{twinMQ, "large", "CPU"}: {123456}, {kafka, "large", "CPU"}: {100000},
		{twinMQ, "alone", "CPU"}: {1, 2},
		{twinMQ, "idle", "MiB"}:  {30},
		{kafka, "idle", "other"}: {350},
	}
	got := s.markdown([]line{
		{subject: "small", figure: "CPU", peer: kafka, maxRatio: 0.5},
		{subject: "large", figure: "CPU", peer: kafka, maxRatio: 1},
		{subject: "alone", figure: "CPU", peer: rocketMQ, maxRatio: 0.5},
		{subject: "absent", figure: "CPU", peer: kafka},
		{subject: "idle", figure: "MiB", peer: kafka, limit: 30},
		{subject: "idle", figure: "other", peer: kafka, limit: 30},
	})
	const want = `| Row | Figure | TwinMQ | Peer | TwinMQ / peer | Goal |
|---|---|---|---|---|---|
| small | CPU | 4 (2 to 9) | Kafka: 40 (30 to 50) | 0.1 | ratio at most 0.5: met |
| large | CPU | 123000 | Kafka: 100000 | 1.23 | ratio at most 1: **missed** |
| alone | CPU | 1.5 (1 to 2) | RocketMQ: not run |  | ratio at most 0.5 |
| idle | MiB | 30 | Kafka: not run |  | under 30: **missed** |
| idle | other | not run | Kafka: 350 |  | under 30 |
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
