package bench

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

// Report is the outcome of a run in which every message arrived. Its JSON form is that of
// `twinmq bench --output json`; what was not measured is left out.
type Report struct {
	Workload   string `json:"workload"`
	Address    string `json:"address"`
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Size       int    `json:"size"`
	Payload    string `json:"payload"`
	Senders    int    `json:"senders"`
	InFlight   int    `json:"in_flight"`
	Rate       int    `json:"rate,omitempty"`

	BrokerPID     int    `json:"broker_pid,omitempty"`
	BrokerProcess string `json:"broker_process,omitempty"`
	// BrokerNotMeasured says why the broker's CPU and memory are missing.
	BrokerNotMeasured string `json:"broker_not_measured,omitempty"`

	Rounds []Round `json:"rounds"`
}

// Round holds the figures of one round.
type Round struct {
	// Messages were sent, acknowledged and read.
	Messages int `json:"messages"`
	// Batches is how many Kafka batches held them.
	Batches int64 `json:"batches,omitempty"`
	// BusyRefusals counts sends that RocketMQ's flow control refused and that were repeated.
	BusyRefusals int64 `json:"busy_refusals,omitempty"`

	// Send includes the consumer's cost if one ran beside the senders.
	Send            Phase   `json:"send"`
	Acknowledgement Latency `json:"acknowledgement"`
	// A round has Delivery if it consumed while sending, and ReadBack otherwise.
	Delivery *Latency `json:"delivery,omitempty"`
	ReadBack *Phase   `json:"read_back,omitempty"`
	// BrokerMemory is taken when sending has ended.
	BrokerMemory *Memory `json:"broker_memory,omitempty"`
}

// Phase is the speed and cost of sending or reading a round's messages. Bytes are those of payloads.
type Phase struct {
	Seconds           float64  `json:"seconds"`
	MessagesPerSecond float64  `json:"messages_per_second"`
	MiBPerSecond      float64  `json:"mib_per_second"`
	BrokerCPU         *float64 `json:"broker_cpu_us_per_message,omitempty"`
	LoadCPU           *float64 `json:"load_cpu_us_per_message,omitempty"`
}

// Latency holds percentiles in milliseconds.
type Latency struct {
	Samples int64   `json:"samples"`
	P50     float64 `json:"p50_ms"`
	P90     float64 `json:"p90_ms"`
	P99     float64 `json:"p99_ms"`
	P999    float64 `json:"p999_ms"`
	Max     float64 `json:"max_ms"`
}

// Memory is a process's memory. Resident also counts mapped files, which the kernel can reclaim.
type Memory struct {
	AnonymousMiB float64 `json:"anonymous_mib"`
	ResidentMiB  float64 `json:"resident_mib"`
}

func (r *run) newReport(topic string) *Report {
	return &Report{
		Workload: r.Workload.name(), Address: r.Address, Topic: topic, Partitions: r.Partitions,
		Size: r.Size, Payload: r.Payload, Senders: r.Senders, InFlight: r.InFlight, Rate: r.Rate,
		BrokerPID: r.meter.pid, BrokerProcess: r.meter.name, BrokerNotMeasured: r.meter.unavailable,
	}
}

// WriteTable prints the report with a line for each figure and a column for each round.
func (r *Report) WriteTable(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s at %s, topic %s\n", r.Workload, r.Address, r.Topic)
	fmt.Fprintf(&text, "%d B %s payloads; partitions: %d; senders: %d, each with up to %d in flight\n",
		r.Size, r.Payload, r.Partitions, r.Senders, r.InFlight)
	if r.BrokerNotMeasured != "" {
		fmt.Fprintf(&text, "Broker CPU and memory are not measured: %s.\n\n", r.BrokerNotMeasured)
	} else {
		fmt.Fprintf(&text, "Broker CPU and memory are those of process %d (%s).\n\n", r.BrokerPID, r.BrokerProcess)
	}

	// Every round has the same figures, in the same order.
	var lines []string
	for i, round := range r.Rounds {
		for j, figure := range round.figures(i + 1) {
			if i == 0 {
				lines = append(lines, fmt.Sprintf("%-34s\t", figure.label))
			}
			lines[j] += strconv.FormatFloat(figure.value, 'f', figure.decimals, 64) + "\t"
		}
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, strings.Join(lines, "\n"))
	_ = table.Flush() // a strings.Builder does not fail

	text.WriteString("\nEvery message arrived once and intact.\n")
	for i, round := range r.Rounds {
		if round.BusyRefusals > 0 {
			fmt.Fprintf(&text, "Round %d repeated %d sends that the broker refused as busy.\n", i+1, round.BusyRefusals)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

type figure struct {
	label    string
	value    float64
	decimals int
}

func (r Round) figures(number int) []figure {
	figures := []figure{{"round", float64(number), 0}, {"messages", float64(r.Messages), 0}}
	if r.Batches > 0 {
		figures = append(figures, figure{"messages per batch", float64(r.Messages) / float64(r.Batches), 1})
	}
	figures = append(figures, r.Send.figures("send")...)
	figures = append(figures, r.Acknowledgement.figures("acknowledgement")...)
	if r.Delivery != nil {
		figures = append(figures, r.Delivery.figures("send to delivery")...)
	}
	if r.ReadBack != nil {
		figures = append(figures, r.ReadBack.figures("read back")...)
	}
	if r.BrokerMemory != nil {
		figures = append(figures,
			figure{"broker memory, anonymous MiB", r.BrokerMemory.AnonymousMiB, 1},
			figure{"broker memory, resident MiB", r.BrokerMemory.ResidentMiB, 1})
	}
	return figures
}

func (p Phase) figures(name string) []figure {
	figures := []figure{{name + ", messages/s", p.MessagesPerSecond, 0}, {name + ", MiB/s", p.MiBPerSecond, 2}}
	if p.BrokerCPU != nil {
		figures = append(figures, figure{name + ", broker CPU µs/message", *p.BrokerCPU, 2})
	}
	if p.LoadCPU != nil {
		figures = append(figures, figure{name + ", load CPU µs/message", *p.LoadCPU, 2})
	}
	return figures
}

func (l Latency) figures(name string) []figure {
	return []figure{
		{name + ", p50 ms", l.P50, 3}, {name + ", p90 ms", l.P90, 3}, {name + ", p99 ms", l.P99, 3},
		{name + ", p99.9 ms", l.P999, 3}, {name + ", max ms", l.Max, 3},
	}
}
