// Package twinmq runs a message broker that serves Kafka and RocketMQ clients from one log. Start is
// all of `twinmq serve`, and also the way to embed a broker in a test.
//
// Invariants:
//
//   - Settings are checked and every port is bound before the data directory is touched.
//   - A Start that fails leaves no port bound, no lock held and no goroutine running.
//   - Parts stop in an order that lets every acknowledgement out: routes, connections, then the log.
package twinmq

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/httpapi"
	"github.com/twinmq/twinmq/internal/kafkaconfig"
	"github.com/twinmq/twinmq/internal/rocketmqconfig"
	"github.com/twinmq/twinmq/internal/transport"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/kafkaapi"
	"github.com/twinmq/twinmq/namesrv"
	"github.com/twinmq/twinmq/remoting"
)

var (
	errStarting = errors.New("starting")
	errStopping = errors.New("stopping")
)

// Server is a running broker or name server. Its methods are safe from any goroutine.
type Server struct {
	listeners *listeners
	logger    *slog.Logger
	eager     bool

	// Each of these is nil until it is started, and stays so if it is not configured. The probes run
	// meanwhile, and may read broker only once they have seen started.
	http       *httpapi.Server
	broker     *broker.Broker
	kafka      *kafkaapi.Server
	remoting   *remoting.Server
	nameServer *namesrv.Server
	engine     *transport.Engine

	started, stopping atomic.Bool
	closeOnce         sync.Once
	closeErr          error
}

// Start recovers the data directory and returns a broker that is ready for clients.
func Start(config Config) (*Server, error) { return start(config, vfs.System) }

func start(config Config, files vfs.FS) (*Server, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}
	server, err := listen(config)
	if err != nil {
		return nil, err
	}
	if err := server.serveBroker(config, files); err != nil {
		return nil, errors.Join(err, server.Close())
	}
	server.serveAdmin(config)
	flush := "async"
	if config.SyncFlush {
		flush = "sync"
	}
	server.announce("data-dir", config.DataDir, "flush", flush)
	return server, nil
}

// listen binds every port and serves the probes, so that a long recovery does not look like a hang.
func listen(config Config) (*Server, error) {
	listeners, err := planListeners(config)
	if err != nil {
		return nil, err
	}
	if err := listeners.bind(); err != nil {
		return nil, err
	}
	server := &Server{listeners: listeners, logger: config.Logger, eager: config.DisableGathering}
	if listeners.http != nil {
		server.http = httpapi.Serve(listeners.http.socket, httpapi.Options{
			Healthy: server.healthy, Ready: server.ready, Pprof: config.Pprof, Logger: config.Logger,
			AwaitsBroker: config.DataDir != "", Hosts: httpHosts(config, listeners),
		})
	}
	return server, nil
}

func (s *Server) serveBroker(config Config, files vfs.FS) (err error) {
	s.broker, err = broker.Open(broker.Options{
		DataDir:           config.DataDir,
		SyncFlush:         config.SyncFlush,
		SegmentSize:       config.SegmentSize,
		Retention:         config.Retention,
		OffsetsRetention:  config.OffsetsRetention,
		AutoCreateTopics:  !config.DisableAutoCreateTopics,
		DefaultPartitions: config.DefaultPartitions,
		StrictReplication: config.StrictReplication,
		DelayLevels:       config.DelayLevels,
		HalfCheckAfter:    config.HalfCheckAfter,
		HalfCheckInterval: config.HalfCheckInterval,
		HalfCheckMax:      config.HalfCheckMax,
		NodeID:            config.NodeID,
		Logger:            config.Logger,
		FS:                files,
	})
	if err != nil {
		return err
	}
	if len(s.listeners.kafka) > 0 {
		s.kafka = kafkaapi.NewServer(s.broker, kafkaconfig.Settings{NodeID: config.NodeID})
	}
	nameServer := rocketmqconfig.NameServer{Values: s.broker, Logger: config.Logger}
	if port := s.listeners.broker; port != nil {
		s.remoting, err = remoting.NewServer(s.broker, rocketmqconfig.Broker{
			Identity: rocketmqconfig.Identity{
				ClusterName: config.ClusterName, BrokerName: config.BrokerName,
				Host: port.advertisedHost, Port: port.advertisedPort,
			},
			NameServers: config.NamesrvAddrs,
		})
		if err != nil {
			return err
		}
		nameServer.Local = s.remoting
	}
	return s.serve(nameServer)
}

// serve starts the name server and gives every front end its ports.
func (s *Server) serve(nameServer rocketmqconfig.NameServer) (err error) {
	if s.engine, err = transport.NewEngine(transport.Options{Logger: s.logger, Eager: s.eager}); err != nil {
		return err
	}
	if port := s.listeners.namesrv; port != nil {
		if s.nameServer, err = namesrv.NewServer(nameServer); err != nil {
			return err
		}
		s.engine.Serve(port.socket, s.nameServer)
	}
	if port := s.listeners.broker; port != nil {
		s.engine.Serve(port.socket, s.remoting)
	}
	for _, port := range s.listeners.kafka {
		s.engine.Serve(port.socket, s.kafka.Protocol(port.advertisedHost, port.advertisedPort))
	}
	return nil
}

// announce turns the probes to ready, and then logs the line that scripts wait for.
func (s *Server) announce(details ...any) {
	s.started.Store(true)
	var addresses []any
	for _, pair := range [][2]string{
		{"kafka", strings.Join(s.KafkaAddrs(), ",")}, {"namesrv", s.NamesrvAddr()}, {"broker", s.BrokerAddr()}, {"http", s.HTTPAddr()},
	} {
		if pair[1] != "" {
			addresses = append(addresses, pair[0], pair[1])
		}
	}
	s.logger.Info("ready", slices.Concat(addresses, details)...)
}

func (s *Server) healthy() error {
	if !s.started.Load() || s.broker == nil {
		return nil
	}
	return s.broker.Err()
}

func (s *Server) ready() error {
	switch {
	case s.stopping.Load():
		return errStopping
	case !s.started.Load():
		return errStarting
	case s.broker == nil:
		return nil
	}
	return s.broker.Writable()
}

// KafkaAddr returns the bound HOST:PORT of the first Kafka listener, or "" if it is off.
func (s *Server) KafkaAddr() string {
	if len(s.listeners.kafka) == 0 {
		return ""
	}
	return s.listeners.kafka[0].addr()
}

// KafkaAddrs returns the bound HOST:PORT of each Kafka listener, in the order of Config.KafkaListen.
func (s *Server) KafkaAddrs() []string {
	var addresses []string
	for _, port := range s.listeners.kafka {
		addresses = append(addresses, port.addr())
	}
	return addresses
}

// NamesrvAddr returns the bound HOST:PORT that RocketMQ clients are pointed at, or "" if it is off.
func (s *Server) NamesrvAddr() string { return s.listeners.namesrv.addr() }

// BrokerAddr returns the bound HOST:PORT where RocketMQ clients send and pull, or "" if it is off.
func (s *Server) BrokerAddr() string { return s.listeners.broker.addr() }

// HTTPAddr returns the bound HOST:PORT of the admin API and the health probes, or "" if it is off.
func (s *Server) HTTPAddr() string { return s.listeners.http.addr() }

// Failed is closed if the log could not be made durable. The server then acknowledges nothing more,
// and Close returns the cause.
func (s *Server) Failed() <-chan struct{} {
	if s.broker == nil {
		return nil
	}
	return s.broker.Failed()
}

// Close sends pending replies, syncs the log, and releases the ports and the data directory. Later
// calls return the result of the first.
func (s *Server) Close() error {
	s.closeOnce.Do(func() { s.closeErr = s.stop() })
	return s.closeErr
}

func (s *Server) stop() (err error) {
	s.stopping.Store(true)
	if s.http != nil {
		s.http.Detach()
	}
	if s.remoting != nil {
		s.remoting.Close()
	}
	if s.engine != nil {
		s.engine.Close()
	}
	if s.kafka != nil {
		s.kafka.Close()
	}
	if s.nameServer != nil {
		err = s.nameServer.Close()
	}
	if s.broker != nil {
		closeErr := s.broker.Close()
		// A failure explains whatever Close then could not do.
		err = errors.Join(err, cmp.Or(s.broker.Err(), closeErr))
	}
	if s.http != nil {
		err = errors.Join(err, s.http.Close())
	}
	s.listeners.close()
	return err
}
