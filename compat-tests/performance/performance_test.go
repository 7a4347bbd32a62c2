//go:build verify && linux

package performance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

var (
	onlyBrokers = flag.String("brokers", "", "comma-separated brokers to run, instead of all")
	onlyRows    = flag.String("rows", "", "comma-separated rows to run, instead of all")
	messages    = flag.Int("messages", 0, "messages in a round, instead of each row's own number")
)

const (
	// A JVM's first rounds pay for its compiler, so only the last ones count.
	rounds, countedRounds = 6, 3
	// On one CPU a loaded JVM starves its own compiler, and is still getting faster after many rounds.
	// So short bursts come first, each followed by a pause in which the compiler can finish.
	warmUps, warmUpDuration, longestPause = 8, 2 * time.Second, 15 * time.Second
	// roundDuration bounds a round's sending, and so the whole run, on a slow machine.
	roundDuration = 8 * time.Second
	// idleAfter is how long a new broker is left alone before its memory is read.
	idleAfter = 5 * time.Second
	// startRow names the start time and idle memory for -rows.
	startRow = "start"
)

// A row is one load, sent to TwinMQ and to the peer whose wire it uses.
type row struct {
	name, title, peer string
	// arguments go to `twinmq bench`. They are spelled out, so that a new default changes no row.
	arguments string
	messages  int
	// maxCPURatio is the goal for TwinMQ's CPU per message over the peer's.
	maxCPURatio float64
}

var rows = []row{
	{
		name: "kafka-saturated", title: "Kafka, saturated", peer: kafka, messages: 300_000, maxCPURatio: 0.5,
		arguments: "kafka-requests --size 40 --senders 32 --in-flight 5",
	},
	{
		name: "kafka-batches", title: "Kafka, 16 KiB batches", peer: kafka, messages: 1_000_000, maxCPURatio: 1,
		arguments: "kafka --size 1024 --senders 1 --in-flight 16384 --linger 5ms --batch-bytes 16384 --compression none",
	},
	{
		name: "rocketmq-saturated", title: "RocketMQ, saturated", peer: rocketMQ, messages: 200_000, maxCPURatio: 0.5,
		arguments: "rocketmq --size 1024 --senders 4 --in-flight 32",
	},
}

const (
	brokerCPU       = "broker CPU, µs per message"
	throughput      = "messages a second"
	acknowledgement = "acknowledgement p99, ms"
	batchSize       = "messages in a batch"
	seconds         = "seconds"
	anonymousMemory = "anonymous memory, MiB"
	residentMemory  = "resident memory, MiB"

	firstStart = "First start"
	idle       = "Idle"
)

func tableLines() (lines []line) {
	for _, r := range rows {
		lines = append(lines, line{subject: r.title, figure: brokerCPU, peer: r.peer, maxRatio: r.maxCPURatio})
		for _, figure := range []string{throughput, acknowledgement, batchSize, anonymousMemory} {
			lines = append(lines, line{subject: r.title, figure: figure, peer: r.peer})
		}
	}
	return append(lines,
		line{subject: firstStart, figure: seconds, peer: kafka, maxRatio: 1.0 / 30},
		line{subject: firstStart, figure: seconds, peer: rocketMQ},
		line{subject: idle, figure: anonymousMemory, peer: kafka, limit: 30},
		line{subject: idle, figure: anonymousMemory, peer: rocketMQ},
		line{subject: idle, figure: residentMemory, peer: kafka, limit: 30},
		line{subject: idle, figure: residentMemory, peer: rocketMQ})
}

func TestPerformance(t *testing.T) {
	rowNames := []string{startRow, timersRow}
	for _, r := range rows {
		rowNames = append(rowNames, r.name)
	}
	brokers := choose(t, "-brokers", *onlyBrokers, []string{twinMQ, kafka, rocketMQ})
	chosen := choose(t, "-rows", *onlyRows, rowNames)
	harness.Binary(t) // any build comes before the measurements
	m := findMachine(t)

	// Each measurement is a subtest with a new broker, whose process and data end with it.
	results := samples{}
	if slices.Contains(chosen, startRow) {
		for _, name := range brokers {
			t.Run(startRow+"/"+name, func(t *testing.T) { measureStart(t, m, name, results) })
		}
	}
	for _, r := range rows {
		for _, name := range []string{twinMQ, r.peer} {
			if slices.Contains(chosen, r.name) && slices.Contains(brokers, name) {
				t.Run(r.name+"/"+name, func(t *testing.T) { measureRow(t, m, name, r, results) })
			}
		}
	}
	var tables []string
	if len(results) > 0 {
		tables = append(tables, results.markdown(tableLines()))
	}
	if slices.Contains(chosen, timersRow) && slices.Contains(brokers, twinMQ) {
		t.Run(timersRow, func(t *testing.T) { tables = append(tables, measureTimers(t, m)) })
	}
	if len(tables) == 0 {
		t.Fatalf("nothing was measured of the rows %v on the brokers %v", chosen, brokers)
	}
	fmt.Printf("\n%s\n%s\n", strings.Join(tables, "\n"), m.description)
	if *messages > 0 {
		fmt.Printf("Rounds of %d messages, instead of the method's.\n", *messages)
	}
}

// choose returns the known names that a flag lists, or all of them if it is empty.
func choose(t *testing.T, flagName, list string, known []string) (chosen []string) {
	if list == "" {
		return known
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, strings.TrimSpace(name)) })
		if i < 0 {
			t.Fatalf("%s names %q; choose from %s", flagName, name, strings.ToLower(strings.Join(known, ", ")))
		}
		chosen = append(chosen, known[i])
	}
	return chosen
}

func measureStart(t *testing.T, m machine, name string, results samples) {
	b := startBroker(t, name, m.brokerCPU)
	results.add(name, firstStart, seconds, b.startTime.Seconds())
	time.Sleep(idleAfter)
	results.add(name, idle, anonymousMemory, memoryMiB(t, b.pid, "RssAnon"))
	results.add(name, idle, residentMemory, memoryMiB(t, b.pid, "VmRSS"))
}

// benchRound is the part of a round in `twinmq bench --output json` that the table uses.
type benchRound struct {
	Messages     int `json:"messages"`
	Batches      int `json:"batches"`
	BusyRefusals int `json:"busy_refusals"`
	Send         struct {
		MessagesPerSecond float64 `json:"messages_per_second"`
		BrokerCPU         float64 `json:"broker_cpu_us_per_message"`
		LoadCPU           float64 `json:"load_cpu_us_per_message"`
	} `json:"send"`
	Acknowledgement struct {
		P99 float64 `json:"p99_ms"`
	} `json:"acknowledgement"`
	BrokerMemory struct {
		AnonymousMiB float64 `json:"anonymous_mib"`
	} `json:"broker_memory"`
}

func runBench(t *testing.T, m machine, b broker, r row, rounds, messages int, duration time.Duration) []benchRound {
	address := b.KafkaAddr
	if r.peer == rocketMQ {
		address = b.NamesrvAddr
	}
	command := exec.CommandContext(t.Context(), "taskset", slices.Concat(
		[]string{"--cpu-list", m.loadCPU, harness.Binary(t), "bench"}, strings.Fields(r.arguments),
		[]string{
			"--addr", address, "--broker-pid", strconv.Itoa(b.pid), "--partitions", "16", "--payload", "random",
			"--rounds", strconv.Itoa(rounds), "--messages", strconv.Itoa(messages),
			"--duration", duration.String(), "--keep-topic", "--output", "json",
		})...)
	var complaints bytes.Buffer
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &complaints)
	}
	var report struct {
		Rounds []benchRound `json:"rounds"`
	}
	if err := json.Unmarshal(output, &report); err != nil || len(report.Rounds) != rounds {
		t.Fatalf("the report does not hold %d rounds (%v):\n%s", rounds, err, output)
	}
	return report.Rounds
}

// awaitQuiet returns when the broker has used under a tenth of a CPU for a moment.
func awaitQuiet(t *testing.T, pid int) {
	const moment = 300 * time.Millisecond
	for deadline := time.Now().Add(longestPause); time.Now().Before(deadline); {
		before := cpuTime(t, pid)
		if time.Sleep(moment); cpuTime(t, pid)-before < moment/10 {
			return
		}
	}
}

func measureRow(t *testing.T, m machine, name string, r row, results samples) {
	b, count := startBroker(t, name, m.brokerCPU), cmp.Or(*messages, r.messages)
	for range warmUps {
		runBench(t, m, b, r, 1, max(count/10, 1), warmUpDuration)
		awaitQuiet(t, b.pid)
	}
	measured := runBench(t, m, b, r, rounds, count, roundDuration)
	for i, round := range measured {
		if round.Messages == 0 || round.Send.BrokerCPU == 0 {
			t.Fatalf("round %d lacks its messages or the broker's CPU: %+v", i+1, round)
		}
		t.Logf("round %d: %d messages at %.0f a second; CPU µs each: broker %.2f, load %.2f; %d refused as busy",
			i+1, round.Messages, round.Send.MessagesPerSecond, round.Send.BrokerCPU, round.Send.LoadCPU, round.BusyRefusals)
	}
	for _, round := range measured[rounds-countedRounds:] {
		results.add(name, r.title, brokerCPU, round.Send.BrokerCPU)
		results.add(name, r.title, throughput, round.Send.MessagesPerSecond)
		results.add(name, r.title, acknowledgement, round.Acknowledgement.P99)
		results.add(name, r.title, anonymousMemory, round.BrokerMemory.AnonymousMiB)
		if round.Batches > 0 && round.Batches != round.Messages {
			results.add(name, r.title, batchSize, float64(round.Messages)/float64(round.Batches))
		}
	}
}
