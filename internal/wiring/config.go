package wiring

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/twinmq/twinmq/internal/telemetry"
)

const (
	minSegmentSize = 64 << 10
	maxSegmentSize = 64 << 30
	// maxDefaultPartitions is the most that the broker gives one topic.
	maxDefaultPartitions = 200_000
	// maxDelay is the furthest that the broker defers anything.
	maxDelay = 366 * 24 * time.Hour
)

// Config has the fields of twinmq.Config, where they are described. The compiler keeps the two alike, since that
// package converts one to the other.
type Config struct {
	DataDir string

	KafkaListen    []string
	NamesrvListen  string
	BrokerListen   string
	GRPCListen     string
	HTTPListen     string
	HTTPAllowHosts []string
	Host           string

	AdvertiseHost   string
	KafkaAdvertise  []string
	BrokerAdvertise string

	SyncFlush        bool
	SegmentSize      int64
	Retention        time.Duration
	DiskReclaimAt    int
	OffsetsRetention time.Duration

	DisableGatherRequests bool

	DisableAutoCreateTopics bool
	DefaultPartitions       int
	StrictReplication       bool

	DelayLevels                       []time.Duration
	HalfCheckAfter, HalfCheckInterval time.Duration
	HalfCheckMax                      int

	ClusterName, BrokerName string
	NamesrvAddrs            []string
	NodeID                  int32

	Peers         []string
	Join          string
	Learner       bool
	PeerListen    string
	PeerAdvertise string
	Rack          string

	Auth                                                  bool
	AdminPassword                                         string
	OAuthJWKS, OAuthIssuer, OAuthAudience, OAuthUserClaim string
	NamesrvUser, NamesrvPassword                          string
	AuditLog                                              string

	TLSCert, TLSKey         string
	TLSClientCA             string
	TLSRequireClientCert    bool
	TLSCA                   string
	TLSPeerCA               string
	TLSPeerCert, TLSPeerKey string
	TLSPeerNames            []string

	Memory                   int64
	MaxConnections           int
	MaxConnectionsPerAddress int
	IdleTimeout              time.Duration
	HandshakeTimeout         time.Duration

	MaxPartitions, MaxGroups, MaxTimers, MaxHalves int

	MetricsLimit int
	OTLPEndpoint string
	Pprof        bool
	Logger       *slog.Logger
}

// withDefaults fills in all but the store's settings, whose defaults are the broker's own.
func (c Config) withDefaults() Config {
	c.DataDir = cmp.Or(c.DataDir, "./data")
	if len(c.KafkaListen) == 0 {
		c.KafkaListen = []string{""}
	}
	c.ClusterName = cmp.Or(c.ClusterName, "DefaultCluster")
	c.BrokerName = cmp.Or(c.BrokerName, "broker-a")
	c.NodeID = cmp.Or(c.NodeID, 1)
	c.Memory = c.UsableMemory()
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

var nameCharacters = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// isRocketMQName keeps out the spaces, commas, colons and braces at which clients split routes.
func isRocketMQName(name string) bool { return len(name) <= 127 && nameCharacters.MatchString(name) }

// Check reports a mistake for which Start would refuse the Config. It opens no port, and none of the files.
func (c Config) Check() error {
	plan, err := planListeners(c.withDefaults())
	if err != nil {
		return err
	}
	return plan.checkOverlap()
}

// check finds what is wrong with a Config that has its defaults, apart from its listeners and its group.
func (c Config) check() error {
	switch {
	case c.SegmentSize != 0 && c.SegmentSize < minSegmentSize:
		return fmt.Errorf("segment-size must be at least 64KiB, not %d bytes", c.SegmentSize)
	case c.SegmentSize > maxSegmentSize:
		return fmt.Errorf("segment-size must be at most 64GiB, not %d bytes", c.SegmentSize)
	case c.DefaultPartitions < 0 || c.DefaultPartitions > maxDefaultPartitions:
		return fmt.Errorf("default-partitions must be from 1 to %d, not %d", maxDefaultPartitions, c.DefaultPartitions)
	case c.DiskReclaimAt < 0 || c.DiskReclaimAt > 99:
		return fmt.Errorf("disk-reclaim-at must be from 1%% to 99%%, not %d%%", c.DiskReclaimAt)
	case (c.NamesrvUser == "") != (c.NamesrvPassword == ""):
		return errors.New("namesrv-user and namesrv-password must both be set")
	case c.NamesrvUser != "" && len(c.NamesrvAddrs) == 0:
		return errors.New("namesrv-user is set, but namesrv-addr is not")
	case c.NodeID < 0:
		return fmt.Errorf("node-id must be positive, not %d", c.NodeID)
	case !isRocketMQName(c.ClusterName):
		return fmt.Errorf("cluster-name %q: use up to 127 letters, digits, '.', '_' and '-'", c.ClusterName)
	case !isRocketMQName(c.BrokerName):
		return fmt.Errorf("broker-name %q: use up to 127 letters, digits, '.', '_' and '-'", c.BrokerName)
	case c.MetricsLimit < 0:
		return fmt.Errorf("metrics-limit must be positive, not %d", c.MetricsLimit)
	case c.Pprof && isOff(c.HTTPListen):
		return errors.New("pprof is set, but http-listen is off")
	case len(c.NamesrvAddrs) > 0 && isOff(c.BrokerListen):
		return errors.New("namesrv-addr is set, but broker-listen is off, so there is nothing to register")
	}
	if _, err := telemetry.ParseEndpoint(c.OTLPEndpoint); err != nil && c.OTLPEndpoint != "" {
		return fmt.Errorf("otlp-endpoint: %w", err)
	}
	for _, address := range c.NamesrvAddrs {
		if err := checkCalled(address); err != nil {
			return fmt.Errorf("namesrv-addr %q: %w", address, err)
		}
	}
	return cmp.Or(c.checkDeferrals(), c.checkTokens(), c.checkTLS(), c.checkLimits())
}

func (c Config) checkDeferrals() error {
	const span = "whole milliseconds from 1ms to 366d"
	isDelay := func(delay time.Duration) bool { return delay > 0 && delay <= maxDelay && delay%time.Millisecond == 0 }
	for index, delay := range c.DelayLevels {
		if !isDelay(delay) {
			return fmt.Errorf("delay-levels: level %d must be %s, not %s", index+1, span, delay)
		}
	}
	switch {
	case c.HalfCheckAfter != 0 && !isDelay(c.HalfCheckAfter):
		return fmt.Errorf("half-check-after must be %s, not %s", span, c.HalfCheckAfter)
	case c.HalfCheckInterval != 0 && !isDelay(c.HalfCheckInterval):
		return fmt.Errorf("half-check-interval must be %s, not %s", span, c.HalfCheckInterval)
	case c.HalfCheckMax < 0:
		return fmt.Errorf("half-check-max must be positive, not %d", c.HalfCheckMax)
	}
	return nil
}
