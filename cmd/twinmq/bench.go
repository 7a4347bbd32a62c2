package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/twinmq/twinmq/internal/bench"
)

// Each workload is a command of its own, so that it accepts only the flags that act on it.
func newBenchCommand(s *server) *cobra.Command {
	command := &cobra.Command{
		Use:   "bench WORKLOAD",
		Short: "Measure the throughput, latency and CPU cost of TwinMQ, Kafka or RocketMQ",
		Long: `Create a topic, send numbered messages to it, read them back and delete the topic.
It fails unless every message arrives once and intact.`,
		Example: `  twinmq bench kafka --broker-pid 4242
  twinmq bench rocketmq --rate 1000 --messages 10000 --consume`,
		RunE: func(_ *cobra.Command, args []string) error {
			const choice = "choose kafka, kafka-requests or rocketmq"
			if len(args) > 0 {
				return fmt.Errorf("unknown workload %q: %s", args[0], choice)
			}
			return errors.New("bench needs a workload: " + choice)
		},
		// A missing workload is the real fault when its flags are not known here.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}

	var producer bench.KafkaClient
	kafka := newWorkloadCommand(s, "kafka", "Send through the franz-go client, idempotent and with acks=all",
		func() bench.Workload { return producer })
	define(kafka.Flags(), &producer.Linger, time.ParseDuration, "linger", "DURATION", "5ms", "how long a batch waits to fill")
	define(kafka.Flags(), &producer.BatchBytes, parseSmallSize, "batch-bytes", "SIZE", "16KiB", "largest batch, before compression")
	define(kafka.Flags(), &producer.Compression, oneOf("none", "gzip", "snappy", "lz4", "zstd"),
		"compression", "CODEC", "none", "none, gzip, snappy, lz4 or zstd")

	kafkaRequests := newWorkloadCommand(s, "kafka-requests", "Send ready-made Kafka requests of one record each",
		func() bench.Workload { return bench.KafkaRequests{} })

	var sends bench.RocketMQRequests
	rocketMQ := newWorkloadCommand(s, "rocketmq", "Send ready-made RocketMQ requests of one message each",
		func() bench.Workload { return sends })
	define(rocketMQ.Flags(), &sends.BrokerName, parseText, "broker-name", "NAME", "", "the master to load, if the cluster has several")

	command.AddCommand(kafka, kafkaRequests, rocketMQ)
	return command
}

// newWorkloadCommand calls workload again once the flags have been parsed.
func newWorkloadCommand(s *server, name, summary string, workload func() bench.Workload) *cobra.Command {
	options := bench.Defaults(workload())
	var output string
	command := &cobra.Command{
		Use:     name,
		Short:   summary,
		Example: "  twinmq bench " + name + " --messages 100000\n  twinmq bench " + name + " --rate 1000 --duration 10s --consume",
		Args:    noArguments,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			options.Workload = workload()
			if options.Login, err = s.login.resolve(s.environment, command); err != nil {
				return err
			} else if options.Login.Token != "" && name == "rocketmq" {
				return errTokenOnRocketMQ
			}
			report, err := bench.Run(command.Context(), options)
			if report == nil {
				return err
			}
			if output == "text" {
				return errors.Join(report.WriteTable(command.OutOrStdout()), err)
			}
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetIndent("", "  ")
			return errors.Join(encoder.Encode(report), err)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	define(flags, &options.Address, parseAddress, "addr", "HOST:PORT", options.Address, "Kafka bootstrap server or RocketMQ name server")
	if name == "rocketmq" {
		s.login.defineForRocketMQ(flags)
	} else {
		s.login.define(flags)
		s.login.defineMechanism(flags)
	}
	define(flags, &options.BrokerPID, atLeast(0), "broker-pid", "N", "", "the broker's process on this machine, to report its CPU and memory")
	define(flags, &options.Messages, atLeast(0), "messages", "N", strconv.Itoa(options.Messages), "most messages in a round")
	define(flags, &options.Duration, parseDuration, "duration", "DURATION", options.Duration.String(), "longest time that a round sends for")
	define(flags, &options.Timeout, parseDuration, "timeout", "DURATION", options.Timeout.String(), "longest wait for setting up, for the last acknowledgements, or for reading back")
	define(flags, &options.Rounds, atLeast(0), "rounds", "N", strconv.Itoa(options.Rounds), "rounds on the same topic and connections")
	define(flags, &options.Size, parseSmallSize, "size", "SIZE", strconv.Itoa(options.Size), "bytes in a message, such as 100 or 4KiB")
	define(flags, &options.Payload, oneOf("random", "json"), "payload", "KIND", options.Payload, "random, or json for text that compresses")
	define(flags, &options.Partitions, atLeast(0), "partitions", "N", strconv.Itoa(options.Partitions), "partitions or queues of the topic")
	define(flags, &options.Senders, atLeast(0), "senders", "N", strconv.Itoa(options.Senders), "senders, each on a connection of its own")
	define(flags, &options.InFlight, atLeast(0), "in-flight", "N", strconv.Itoa(options.InFlight), "most unacknowledged messages of one sender")
	define(flags, &options.Rate, atLeast(0), "rate", "N", "", "messages a second over all senders (default: as fast as the broker answers)")
	defineSwitch(flags, &options.Consume, "consume", false, "read while sending, and report the time from send to delivery")
	defineSwitch(flags, &options.KeepTopic, "keep-topic", false, "do not delete the topic at the end")
	defineOutput(flags, &output)
	return command
}

// parseSmallSize reads a size that fits an int everywhere.
func parseSmallSize(text string) (int, error) {
	size, err := parseSize(text)
	if size > math.MaxInt32 {
		return 0, errors.New("want a size below 2GiB")
	}
	return int(size), err
}
