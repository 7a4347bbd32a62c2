package performance

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/twinmq/twinmq/compat-tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// With COMPAT_TARGET=stock this shows that `twinmq bench` also drives the real brokers.
func TestBenchCommand(t *testing.T) {
	addresses := map[string]string{"rocketmq": harness.RocketMQ(t).NamesrvAddr, "kafka": harness.Kafka(t).KafkaAddr}
	addresses["kafka-requests"] = addresses["kafka"]
	bench := func(t *testing.T, arguments string) string {
		fields := strings.Fields(arguments)
		output, status := harness.Run(t, append([]string{"bench"},
			append(fields, "--addr", addresses[fields[0]], "--messages", "200", "--partitions", "4", "--rounds", "2")...)...)
		if status != 0 {
			t.Fatalf("exit status %d:\n%s", status, output)
		}
		return output
	}

	for _, arguments := range []string{
		"kafka --payload json --compression lz4 --batch-bytes 64KiB",
		"kafka --senders 3 --in-flight 1 --size 100 --linger 0s --rate 2000 --consume",
		"kafka-requests --senders 4",
		"rocketmq --rate 2000 --consume",
	} {
		t.Run(arguments, func(t *testing.T) {
			var report struct {
				Rounds []struct {
					Messages                  int
					Acknowledgement, Delivery struct{ Samples int }
				}
			}
			output := bench(t, arguments+" --output json")
			if err := json.Unmarshal([]byte(output), &report); err != nil || len(report.Rounds) != 2 {
				t.Fatalf("want two rounds (%v):\n%s", err, output)
			}
			for _, round := range report.Rounds {
				if round.Messages != 200 || round.Acknowledgement.Samples != 200 ||
					(round.Delivery.Samples == 200) != strings.Contains(arguments, "--consume") {
					t.Errorf("got %+v", round)
				}
			}
		})
	}

	t.Run("table", func(t *testing.T) {
		output := bench(t, "rocketmq")
		for _, want := range []string{`messages +200 +200\n`, `p99 ms +[0-9.]+ +[0-9.]+\n`, `not measured: give --broker-pid`} {
			if !regexp.MustCompile(want).MatchString(output) {
				t.Errorf("the table lacks %q:\n%s", want, output)
			}
		}
	})
}

func TestBenchCommandExplainsMistakes(t *testing.T) {
	for arguments, want := range map[string]string{
		"bench":                            "choose kafka, kafka-requests or rocketmq",
		"bench --messages 5":               "choose kafka, kafka-requests or rocketmq",
		"bench pulsar":                     `unknown workload "pulsar"`,
		"bench rocketmq --linger 5ms":      "unknown flag: --linger",
		"bench kafka --size 1MiB":          "needs --batch-bytes",
		"bench kafka-requests --senders 0": "--senders is 0",
	} {
		output, status := harness.Run(t, strings.Fields(arguments)...)
		if status != 1 || !strings.Contains(output, want) || strings.Count(output, "\n") != 1 {
			t.Errorf("%s: exit status %d and %q; want 1 and one line with %q", arguments, status, output, want)
		}
	}
}
