package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/client"
)

var defaultAddresses = map[client.Wire]string{client.Kafka: "127.0.0.1:9092", client.RocketMQ: "127.0.0.1:9876"}

// targetFlags are what produce and consume share.
type targetFlags struct {
	target client.Target
	output string
	server *server
}

func (t *targetFlags) define(flags *pflag.FlagSet, outputUsage string) {
	define(flags, &t.output, oneOf("text", "json"), "output,o", "FORMAT", "text", outputUsage)
	under("Reaching a wire", flags, func(flags *pflag.FlagSet) {
		define(flags, &t.target.Wire, oneOf(client.Kafka, client.RocketMQ), "wire", "WIRE", "kafka", "kafka, or rocketmq, where a topic's . is written %")
		define(flags, &t.target.Addr, parseAddresses, "addr", "HOST:PORT", "",
			"a Kafka broker or a RocketMQ name server; of a list, the first that is up (default 127.0.0.1:9092, or 127.0.0.1:9876 for RocketMQ)")
		define(flags, &t.server.url, parseServer, "server,s", "HOST:PORT", "", "without --addr, ask this admin API where the wire listens (default $"+serverVariable+")")
		define(flags, &t.target.Timeout, parseDuration, "timeout", "DURATION", "10s", "give up on a broker that is silent for this long")
		t.server.login.defineMechanism(flags)
	})
	t.server.login.define(flags)
}

// resolve lets a chosen server decide the address, so that one variable points all commands at one broker.
func (t *targetFlags) resolve(command *cobra.Command, topic string) (client.Target, error) {
	api, chosen, err := t.server.client(command)
	if err == nil && api.Login.Token != "" && t.target.Wire == client.RocketMQ {
		return t.target, errTokenOnRocketMQ
	}
	if t.target.Topic, t.target.Login = topic, api.Login; t.target.Addr != "" {
		return t.target, err
	}
	if t.target.Addr = defaultAddresses[t.target.Wire]; chosen && err == nil {
		api.Timeout, api.Grace = t.target.Timeout, startupGrace
		t.target.Addr, err = findListener(command.Context(), api, t.target.Wire)
	}
	return t.target, explainAdmin(err)
}

func findListener(ctx context.Context, api adminapi.Client, wire client.Wire) (string, error) {
	listeners, err := adminapi.GetListeners.Call(ctx, api, adminapi.Empty{})
	if err != nil {
		return "", err
	}
	bound := listeners.Namesrv
	if wire == client.Kafka {
		bound = first(listeners.Kafka)
	}
	listener, err := netip.ParseAddrPort(bound)
	if err != nil {
		return "", fmt.Errorf("the broker at %s has no listener for --wire %s; give --addr, or the other wire", api.URL, wire)
	}
	// Either would mean this machine, which need not be the broker's.
	if server, err := url.Parse(api.URL); err == nil && (listener.Addr().IsUnspecified() || listener.Addr().IsLoopback()) {
		return net.JoinHostPort(server.Hostname(), strconv.Itoa(int(listener.Port()))), nil
	}
	return bound, nil
}

// explain adds what to do about an error. unknownTopic is the advice for a missing topic.
func (t *targetFlags) explain(err error, unknownTopic string) error {
	switch {
	case err == nil:
		return nil
	case explainTLS(err) != "":
		return fmt.Errorf("%w; %s", err, explainTLS(err))
	case t.target.Login.User == "" && strings.Contains(err.Error(), "not authenticated"):
		return fmt.Errorf("%w (see --user)", err)
	case t.target.Login.User == "" && errors.Is(err, io.EOF):
		// A Kafka broker says no more to a stranger than to close its connection.
		return fmt.Errorf("%w; check --addr, --wire and --tls, and give --user if 'twinmq serve' runs with --auth", err)
	case errors.Is(err, client.ErrNoBroker):
		return fmt.Errorf("%w; start one with 'twinmq serve', or check --addr, --wire and --tls", err)
	case errors.Is(err, client.ErrUnknownTopic):
		return fmt.Errorf("topic %q does not exist; %s", t.target.Topic, unknownTopic)
	}
	return fmt.Errorf("topic %q: %w", t.target.Topic, err)
}

// parseAddress reads HOST:PORT, or the PORT of a broker on this machine.
func parseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		port = text
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", errors.New("want HOST:PORT")
	}
	if host == "" {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

// parseAddresses reads a list as Kafka's clients or RocketMQ's write it, and joins it with commas.
func parseAddresses(text string) (_ string, err error) {
	addresses := strings.Split(strings.ReplaceAll(text, ";", ","), ",")
	for i, address := range addresses {
		if addresses[i], err = parseAddress(strings.TrimSpace(address)); err != nil {
			return "", err
		}
	}
	return strings.Join(addresses, ","), nil
}

func needsTopic(command *cobra.Command, arguments []string) error {
	if len(arguments) == 0 || arguments[0] == "" {
		return fmt.Errorf("name a topic, as in '%s orders'", command.CommandPath())
	}
	return nil
}
