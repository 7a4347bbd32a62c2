package wiring

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twinmq/twinmq/internal/broker"
	"github.com/twinmq/twinmq/internal/clock"
	"github.com/twinmq/twinmq/internal/grpcapi"
	"github.com/twinmq/twinmq/internal/kafkaconfig"
	"github.com/twinmq/twinmq/internal/login"
	"github.com/twinmq/twinmq/internal/migrate"
	"github.com/twinmq/twinmq/internal/replication"
	"github.com/twinmq/twinmq/internal/rocketmqconfig"
	"github.com/twinmq/twinmq/internal/transport"
	"github.com/twinmq/twinmq/kafkaapi"
	"github.com/twinmq/twinmq/namesrv"
	"github.com/twinmq/twinmq/protocol/rocketmq"
	"github.com/twinmq/twinmq/remoting"
)

// handOverTimeout bounds what a stopping leader spends on finding its successor.
const handOverTimeout = 3 * time.Second

// The services to which a follower relays connections. Kafka's is followed by its listener's number.
const kafkaService, rocketMQService, grpcService, adminService = "kafka/", "rocketmq", "grpc", "admin"

// instance is all that serves one opening of the store. A server makes a new one when its node joins a
// group or needs a copy. Each field is nil until it is started, and stays so if it is not configured.
type instance struct {
	*Server
	node       *replication.Node
	broker     *broker.Broker
	engine     *transport.Engine
	nameServer atomic.Pointer[namesrv.Server]
	// kafkaPorts and brokerPort lead to the front ends, which are made anew for each leader.
	kafkaPorts []*transport.Switch
	brokerPort *transport.Switch
	kafka      *kafkaapi.Server
	remoting   *remoting.Server
	grpc       atomic.Pointer[grpcapi.Server]
	// proxy is all that `twinmq proxy` has beside the engine.
	proxy *grpcapi.Proxy
	// migrations runs only while this node leads.
	migrations *migrate.Manager
	// serving is set once the ports exist.
	serving atomic.Bool
}

// open waits for the node's group if it needs to, and recovers the store.
func (i *instance) open(ctx context.Context, previous *replication.Node) (err error) {
	config := i.config
	options := broker.Options{
		DataDir:           config.DataDir,
		SyncFlush:         config.SyncFlush,
		SegmentSize:       config.SegmentSize,
		Retention:         config.Retention,
		DiskReclaimAt:     config.DiskReclaimAt,
		OffsetsRetention:  config.OffsetsRetention,
		AutoCreateTopics:  !config.DisableAutoCreateTopics,
		DefaultPartitions: config.DefaultPartitions,
		StrictReplication: config.StrictReplication,
		DelayLevels:       config.DelayLevels,
		HalfCheckAfter:    config.HalfCheckAfter,
		HalfCheckInterval: config.HalfCheckInterval,
		HalfCheckMax:      config.HalfCheckMax,
		NodeID:            config.NodeID,
		Limits:            config.brokerLimits(),
		Logger:            config.Logger,
		FS:                i.files,
	}
	if i.tracer != nil {
		options.Trace = i.tracer.Record
	}
	if err := config.setAccess(&options); err != nil {
		return err
	}
	if port := i.listeners.peer; port != nil {
		// Before the node can join a group, which it could not take back.
		if err := broker.CheckRestore(i.files, config.DataDir); err != nil {
			return err
		}
		i.node = replication.Listen(replication.Options{
			FS: i.files, Directory: config.DataDir, Listener: port.socket, Node: config.NodeID, Address: port.advertised(),
			Peers: i.listeners.peers, Join: config.Join, Learner: config.Learner, Tunnel: i.adopt, TLS: i.peerTLS(),
			Clock: clock.System, Random: rand.Reader, Logger: config.Logger,
		})
		admit := func() {}
		if previous != nil || config.seeksGroup() {
			admit = i.listeners.turnAwayClients()
		}
		options.Founders, err = i.node.Prepare(ctx, previous)
		if admit(); err != nil {
			return err
		}
		options.Node, options.Profile = i.node, i.profile()
	}
	if i.broker, err = broker.Open(options); err != nil {
		return err
	}
	if i.engine, err = transport.NewEngine(config.transportOptions()); err != nil {
		return err
	}
	for _, port := range i.listeners.kafka {
		i.kafkaPorts = append(i.kafkaPorts, i.listen(port))
	}
	i.brokerPort = i.listen(i.listeners.broker)
	i.serving.Store(true)
	if err := i.openFrontEnds(); err != nil {
		return err
	}
	nameServer := rocketmqconfig.NameServer{Values: i.broker, Broker: i.broker, Logger: config.Logger}
	if i.remoting != nil {
		// Any of its successors would answer the same, since all ask the broker.
		nameServer.Local = i.remoting
	}
	return i.serveNames(nameServer)
}

func (i *instance) profile() replication.Profile {
	profile := replication.Profile{
		Broker: i.listeners.broker.advertised(), Namesrv: i.listeners.namesrv.advertised(), GRPC: i.listeners.grpc.advertised(),
		HTTP: i.listeners.http.advertised(), Rack: i.config.Rack,
		Flags: map[string]string{"broker-name": i.config.BrokerName, "cluster-name": i.config.ClusterName},
	}
	for _, port := range i.listeners.kafka {
		profile.Kafka = append(profile.Kafka, port.advertised())
	}
	return profile
}

func (i *instance) listen(port *listener) *transport.Switch {
	if port == nil {
		return nil
	}
	served := i.engine.NewSwitch()
	i.engine.ServeSecurely(port.socket, served, i.security(port))
	return served
}

func (i *instance) serveNames(settings rocketmqconfig.NameServer) error {
	if port := i.listeners.namesrv; port != nil {
		nameServer, err := namesrv.NewServer(settings)
		if err != nil {
			return err
		}
		i.nameServer.Store(nameServer)
		i.engine.ServeSecurely(port.socket, nameServer, i.security(port))
	}
	return nil
}

// openFrontEnds serves clients in the node's present role. Front ends keep the members of groups, and
// other state that means nothing under another leader.
func (i *instance) openFrontEnds() (err error) {
	config := i.config
	view, grouped := i.broker.Cluster()
	if grouped && view.Leader == config.NodeID {
		// If the lead is gone already, that change is the next to be served.
		_ = i.broker.Assume(view.Term)
	}
	hasOtherLeader := grouped && view.Leader != 0 && view.Leader != config.NodeID
	if i.broker.Leading() {
		i.migrations = migrate.Open(i.broker)
	}
	if len(i.kafkaPorts) > 0 {
		settings := kafkaconfig.Settings{NodeID: config.NodeID}
		if hasOtherLeader {
			settings.DialLeader = func(ctx context.Context, listener int, client transport.Origin) (net.Conn, error) {
				return i.node.DialLeader(ctx, kafkaService+strconv.Itoa(listener), client)
			}
		}
		i.kafka = kafkaapi.NewServer(i.broker, settings)
	}
	if port := i.listeners.broker; port != nil {
		settings := rocketmqconfig.Broker{
			Identity: rocketmqconfig.Identity{
				ClusterName: config.ClusterName, BrokerName: config.BrokerName, Host: port.advertisedHost, Port: port.advertisedPort,
			},
		}
		settings.LocalRoute = func(topic string) (route rocketmq.Route) {
			if nameServer := i.nameServer.Load(); nameServer != nil {
				route = nameServer.Route(topic)
			}
			return route
		}
		settings.NameServers, settings.NameServerTLS = i.nameServers()
		settings.NameServerLogin = login.Credentials{User: config.NamesrvUser, Password: config.NamesrvPassword}
		if hasOtherLeader {
			settings.DialMaster = func(ctx context.Context, client transport.Origin) (net.Conn, error) {
				return i.node.DialLeader(ctx, rocketMQService, client)
			}
		}
		if i.remoting != nil {
			i.remoting = i.remoting.Successor(settings)
		} else if i.remoting, err = remoting.NewServer(i.broker, settings); err != nil {
			return err
		}
		i.brokerPort.Set(i.remoting)
	}
	for index, port := range i.listeners.kafka {
		i.kafkaPorts[index].Set(i.kafka.Protocol(port.advertisedHost, port.advertisedPort))
	}
	i.openGRPC(hasOtherLeader)
	i.serveAdmin(hasOtherLeader)
	return nil
}

// changeRole closes every client's connection, which is what makes clients look for the leader.
func (i *instance) changeRole() error {
	i.closeMigrations()
	i.closeGRPC(false)
	if i.remoting != nil {
		i.remoting.Retire()
		i.brokerPort.Clear()
	}
	for _, port := range i.kafkaPorts {
		port.Clear()
	}
	if i.kafka != nil {
		i.kafka.Close()
	}
	i.broker.Resign()
	return i.openFrontEnds()
}

// closeMigrations comes before the front ends close, which wait for the writes that they have forwarded.
func (i *instance) closeMigrations() {
	if i.migrations != nil {
		i.migrations.Close()
		i.migrations = nil
	}
}

// adopt serves a connection that a follower relays.
func (i *instance) adopt(service string, client transport.Origin, conn net.Conn) {
	var port *transport.Switch
	number, isKafka := strings.CutPrefix(service, kafkaService)
	switch listener, err := strconv.Atoi(number); {
	case !i.serving.Load():
	case service == adminService && i.http != nil:
		i.http.Adopt(conn, client)
		return
	case service == grpcService && i.grpc.Load() != nil:
		i.grpc.Load().Adopt(conn, client)
		return
	case service == rocketMQService:
		port = i.brokerPort
	case isKafka && err == nil && listener >= 0 && listener < len(i.kafkaPorts):
		port = i.kafkaPorts[listener]
	}
	if port == nil || port.Adopt(conn, client) != nil {
		_ = conn.Close()
	}
}

// handOver spares a group the election, and clients the requests that a sudden end would leave unanswered.
func (i *instance) handOver() {
	if i.broker == nil || i.broker.Err() != nil {
		return
	}
	if view, grouped := i.broker.Cluster(); grouped && view.Leader == i.config.NodeID && len(view.Members) > 1 {
		ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
		defer cancel()
		if err := i.broker.HandOver(ctx, 0); err != nil {
			i.config.Logger.Warn("stopping without having handed over the lead", "cause", err)
		}
	}
}

func (i *instance) close() (err error) {
	if i.http != nil {
		i.http.Detach()
	}
	i.closeMigrations()
	if i.remoting != nil {
		i.remoting.Close()
	}
	i.closeGRPC(true)
	if i.proxy != nil {
		i.proxy.Close()
	}
	if i.engine != nil {
		for _, port := range append(i.kafkaPorts, i.brokerPort) {
			if port != nil {
				port.Clear()
			}
		}
		i.engine.Close()
	}
	if i.kafka != nil {
		i.kafka.Close()
	}
	if nameServer := i.nameServer.Load(); nameServer != nil {
		err = nameServer.Close()
	}
	if i.node != nil {
		i.node.Close()
	}
	if i.broker != nil {
		closeErr := i.broker.Close()
		// A failure explains whatever Close then could not do.
		err = errors.Join(err, cmp.Or(i.broker.Err(), closeErr))
	}
	return err
}
