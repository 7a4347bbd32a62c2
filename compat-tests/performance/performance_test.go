//go:build verify && linux

package performance

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

var (
	onlyBrokers   = flag.String("brokers", "", "comma-separated brokers to run, instead of all")
	onlyRows      = flag.String("rows", "", "comma-separated rows or sections to run, instead of all; none only writes the report")
	messages      = flag.Int("messages", 0, "a trial: at most this many messages in a round, and everything else small")
	countedRounds = flag.Int("rounds", 3, "counted rounds on each side")
	warmUpCap     = flag.Duration("warm-up", 90*time.Second, "longest warm-up of a JVM in a row; twice that in its first")
	profiles      = flag.Bool("profile", false, "record TwinMQ's counted rounds with perf")
	resultsPath   = flag.String("results", "", "directory of the results, instead of .cache/bench; a relative one starts at the checkout")
)

func TestComparison(t *testing.T) {
	rlog.SetLogLevel("fatal")
	require.Positive(t, *countedRounds, "-rounds")
	run := comparison{
		machine: findMachine(t), directory: resultsDirectory(t),
		brokers: choose(t, "BROKERS", *onlyBrokers, []string{twinMQ, kafka, rocketMQ, bare}),
	}
	run.stamp = stamp{time.Now(), describeCommit(t), run.machine.description}
	chosen := chooseRows(t)
	if len(chosen) > 0 {
		// Every build comes before the measurements.
		harness.Binary(t)
		if slices.Contains(run.brokers, bare) {
			run.barePath = buildBare(t)
		}
	}
	for rest := chosen; len(rest) > 0; {
		count := 1
		for count < len(rest) && rest[0].setup.peer != "" && rest[count].setup == rest[0].setup {
			count++
		}
		t.Run("brokers", func(t *testing.T) { run.measure(t, rest[:count]) })
		rest = rest[count:]
	}
	writeReport(t, run.directory, chosen)
	if len(chosen) > 0 && run.saved == 0 {
		t.Fatalf("none of the rows was measured on %v", run.brokers)
	}
}

// A comparison is one run.
type comparison struct {
	machine             machine
	stamp               stamp
	brokers             []string
	directory, barePath string
	saved               int
}

// measure runs rows that share a setup, and saves each that succeeds at once.
func (run *comparison) measure(t *testing.T, rows []row) {
	var brokers []*broker
	if s := rows[0].setup; s.peer != "" {
		// The peer is first, so that no other broker is paused with open connections while it warms up.
		for _, name := range []string{s.peer, twinMQ, bare} {
			if slices.Contains(run.brokers, name) && (name != bare || !s.replicated) {
				brokers = append(brokers, run.start(t, name, s))
			}
		}
	}
	for _, r := range rows {
		c := &contest{comparison: run, row: r, outcomes: map[string]outcome{}}
		if !t.Run(r.name, func(t *testing.T) {
			if !r.setup.unpinned {
				pinSelf(t, run.machine.loadCPU)
			}
			r.measure(t, c, brokers)
		}) {
			t.Fatal("the rows that share these brokers are left out")
		}
		if len(c.outcomes) > 0 {
			require.NoError(t, saveRow(run.directory, r.name, c.outcomes))
			run.saved++
		}
	}
}

// resultsDirectory keeps trials and profiled runs, whose figures are off, apart from the real ones.
func resultsDirectory(t *testing.T) string {
	directory := cmp.Or(*resultsPath, ".cache/bench")
	if !filepath.IsAbs(directory) {
		directory = filepath.Join(harness.Root(t), directory)
	}
	if *messages > 0 {
		directory = filepath.Join(directory, "trial")
	} else if *profiles {
		directory = filepath.Join(directory, "profile")
	}
	require.NoError(t, os.MkdirAll(directory, 0o750))
	return directory
}

func describeCommit(t *testing.T) string {
	output, err := exec.CommandContext(t.Context(), "git", "describe", "--always", "--dirty").Output()
	if err != nil {
		return "unknown"
	}
	return strings.TrimSpace(string(output))
}

func chooseRows(t *testing.T) (chosen []row) {
	names := []string{"none"}
	for _, s := range sections() {
		names = append(names, s.name)
		for _, r := range s.rows {
			names = append(names, r.name)
		}
	}
	names = choose(t, "ROWS", *onlyRows, names)
	for _, s := range sections() {
		for _, r := range s.rows {
			if slices.Contains(names, s.name) || slices.Contains(names, r.name) {
				chosen = append(chosen, r)
			}
		}
	}
	return chosen
}

// choose returns the known names that a list holds, or all of them if it is empty.
func choose(t *testing.T, listName, list string, known []string) (chosen []string) {
	if list == "" {
		return known
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(name)) })
		if i < 0 {
			t.Fatalf("%s names %q; choose from %s", listName, name, strings.ToLower(strings.Join(known, ", ")))
		}
		chosen = append(chosen, known[i])
	}
	return chosen
}

// writeReport merges all results in the directory, and prints the lines of the rows that just ran.
func writeReport(t *testing.T, directory string, ran []row) {
	all := results{}
	for _, s := range sections() {
		for _, r := range s.rows {
			sides, err := loadRow(directory, r.name)
			require.NoError(t, err)
			all[r.name] = sides
		}
	}
	text := "# Benchmark report\n\nA figure is the median of its rounds, with their range.\n"
	if *messages > 0 {
		text += "**A trial with tiny counts: the figures mean nothing.**\n"
	}
	for _, s := range sections() {
		table := all.table(linesOf(s.rows))
		if table == "" {
			continue
		}
		text += fmt.Sprintf("\n## %s\n\n%s", s.title, table)
		drawn, err := all.chart(filepath.Join(directory, s.name+".svg"), s.axis, linesOf(s.rows))
		require.NoError(t, err)
		if drawn {
			text += fmt.Sprintf("\n![%s](%s.svg)\n", s.title, s.name)
		}
	}
	text += "\n## Runs\n\n" + all.runTable() + "\n## All figures\n\n" + all.details()
	path := filepath.Join(directory, "report.md")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	fmt.Printf("\n%s\nThe report, with charts and earlier runs: %s\n", all.table(linesOf(ran)), path)
}

func linesOf(rows []row) (lines []line) {
	for _, r := range rows {
		lines = append(lines, r.lines...)
	}
	return lines
}
