package wiring

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twinmq/twinmq/internal/grpcapi"
)

// StartProxy serves RocketMQ's gRPC clients in front of a broker, which it calls only when they do. It uses the fields
// that are flags of `twinmq proxy`. brokers has the gRPC address of some or all of the broker's nodes.
func StartProxy(config Config, brokers []string) (*Server, error) {
	switch {
	case len(brokers) == 0:
		return nil, errors.New("broker is not set: give the HOST:PORT of a broker's grpc-listen")
	case isOff(config.GRPCListen):
		return nil, errors.New("grpc-listen is off, so there is nothing to serve")
	}
	for _, given := range brokers {
		if err := checkCalled(given); err != nil {
			return nil, fmt.Errorf("broker %q: %w", given, err)
		}
	}
	config.GRPCListen, config.NamesrvListen = cmp.Or(config.GRPCListen, defaultGRPCPort), "off"
	server, err := startWithoutBroker(config, func(alone *instance) error {
		upstreams := make([]grpcapi.Upstream, len(brokers))
		for index, given := range brokers {
			address, secured := config.called(given)
			if upstreams[index].Address = address; secured {
				upstreams[index].TLS = alone.certificates.Caller
			}
		}
		alone.proxy = grpcapi.NewProxy(upstreams, alone.config.transportOptions().Limits, alone.config.Logger)
		alone.engine.HandOff(alone.listeners.grpc.socket, alone.grpcSecurity(), alone.proxy.Serve)
		return nil
	})
	if err != nil {
		return nil, err
	}
	server.announce()
	return server, nil
}
