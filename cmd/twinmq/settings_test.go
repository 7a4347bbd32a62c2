package main

import (
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/wiring"
)

// loadServe returns the Config that `twinmq serve` would start with.
func loadServe(t *testing.T, yaml string, environment []string, arguments ...string) (wiring.Config, error) {
	t.Helper()
	if yaml != "" {
		arguments = append(arguments, "--config", writeFile(t, yaml))
	}
	serve := &serveFlags{settings: settings{environment: environment}}
	command := &cobra.Command{}
	command.SetErr(io.Discard)
	serve.define(command.Flags())
	if err := command.ParseFlags(arguments); err != nil {
		return wiring.Config{}, err
	}
	config, err := serve.load(command)
	config.Logger = nil
	return config, err
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "twinmq.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func expectConfig(t *testing.T, want, got wiring.Config, err error) {
	t.Helper()
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v, %v\nwant %+v", got, err, want)
	}
}

func TestDefaults(t *testing.T) {
	got, err := loadServe(t, "", nil)
	expectConfig(t, wiring.Config{
		DataDir: "./data", NamesrvListen: "9876", BrokerListen: "10911", HTTPListen: "9880", Host: "127.0.0.1",
		SegmentSize: 1 << 30, Retention: 168 * time.Hour, OffsetsRetention: 168 * time.Hour, ClusterName: "DefaultCluster", BrokerName: "broker-a", NodeID: 1,
		HalfCheckAfter: 6 * time.Second, HalfCheckInterval: 30 * time.Second, HalfCheckMax: 15, MetricsLimit: 5000,
		IdleTimeout: 10 * time.Minute, HandshakeTimeout: 10 * time.Second,
	}, got, err)
}

func TestEverySettingFromEverySource(t *testing.T) {
	values := [][2]string{
		{"data-dir", "/var/lib/twin mq"}, {"kafka-listen", "1,b:2"}, {"namesrv-listen", "off"}, {"broker-listen", "3"},
		{"http-listen", "4"}, {"http-allow-host", "l,m"}, {"host", "c"}, {"advertise-host", "d"}, {"kafka-advertise", "e:5,f:6"},
		{"broker-advertise", "g:7"}, {"flush", "SYNC"}, {"segment-size", "64KiB"}, {"retention", "2d"}, {"offsets-retention", "3d"},
		{"auto-create-topics", "false"}, {"default-partitions", "010"}, {"strict-replication", "yes"}, {"gather-requests", "off"},
		{"cluster-name", "h"}, {"broker-name", "i"}, {"namesrv-addr", "j:8;k:9"}, {"node-id", "11"}, {"pprof", "true"},
		{"peers", "11=n:12,13=o:14"}, {"join", "p:15"}, {"learner", "true"}, {"grpc-listen", "81"}, {"peer-listen", "16"}, {"peer-advertise", "q:17"}, {"rack", "r"},
		{"auth", "true"}, {"admin-password", "aa"}, {"audit-log", "ab"}, {"namesrv-user", "ag"}, {"namesrv-password", "ah"},
		{"oauth-jwks", "ac"}, {"oauth-issuer", "ad"}, {"oauth-audience", "ae"}, {"oauth-user-claim", "af"},
		{"tls-cert", "ta"}, {"tls-key", "tb"}, {"tls-client-ca", "tc"}, {"tls-client-auth", "Required"}, {"tls-ca", "td"},
		{"tls-peer-ca", "te"}, {"tls-peer-cert", "tf"}, {"tls-peer-key", "tg"}, {"tls-peer-name", "th,ti"},
		{"max-partitions", "25"}, {"max-groups", "26"}, {"max-timers", "27"}, {"max-halves", "28"},
		{"memory", "1GiB"}, {"max-connections", "21"}, {"max-connections-per-address", "22"}, {"idle-timeout", "23s"}, {"handshake-timeout", "24s"},
		{"delay-levels", "250ms  5s,1d"}, {"half-check-after", "12s"}, {"half-check-interval", "1m"}, {"half-check-max", "13"},
		{"disk-reclaim-at", "75%"}, {"metrics-limit", "29"}, {"otlp-endpoint", "u"},
	}
	want := wiring.Config{
		DataDir: "/var/lib/twin mq", KafkaListen: []string{"1", "b:2"}, NamesrvListen: "off", BrokerListen: "3",
		HTTPListen: "4", HTTPAllowHosts: []string{"l", "m"}, Host: "c", AdvertiseHost: "d", KafkaAdvertise: []string{"e:5", "f:6"},
		BrokerAdvertise: "g:7", SyncFlush: true, SegmentSize: 64 << 10, Retention: 48 * time.Hour, OffsetsRetention: 72 * time.Hour,
		DisableAutoCreateTopics: true, DefaultPartitions: 10, StrictReplication: true, DisableGatherRequests: true,
		ClusterName: "h", BrokerName: "i", NamesrvAddrs: []string{"j:8", "k:9"}, NodeID: 11, Pprof: true, MetricsLimit: 29, OTLPEndpoint: "u",
		Peers: []string{"11=n:12", "13=o:14"}, Join: "p:15", Learner: true, GRPCListen: "81", PeerListen: "16", PeerAdvertise: "q:17", Rack: "r",
		Auth: true, AdminPassword: "aa", AuditLog: "ab", OAuthJWKS: "ac", OAuthIssuer: "ad", OAuthAudience: "ae", OAuthUserClaim: "af",
		NamesrvUser: "ag", NamesrvPassword: "ah",
		TLSCert: "ta", TLSKey: "tb", TLSClientCA: "tc", TLSRequireClientCert: true, TLSCA: "td",
		TLSPeerCA: "te", TLSPeerCert: "tf", TLSPeerKey: "tg", TLSPeerNames: []string{"th", "ti"},
		Memory: 1 << 30, MaxConnections: 21, MaxConnectionsPerAddress: 22, IdleTimeout: 23 * time.Second, HandshakeTimeout: 24 * time.Second,
		MaxPartitions: 25, MaxGroups: 26, MaxTimers: 27, MaxHalves: 28,
		DelayLevels:    []time.Duration{250 * time.Millisecond, 5 * time.Second, 24 * time.Hour},
		HalfCheckAfter: 12 * time.Second, HalfCheckInterval: time.Minute, HalfCheckMax: 13, DiskReclaimAt: 75,
	}
	for _, field := range reflect.VisibleFields(reflect.TypeOf(want)) {
		if field.Name != "Logger" && reflect.ValueOf(want).FieldByIndex(field.Index).IsZero() {
			t.Errorf("no flag is shown to set Config.%s", field.Name)
		}
	}

	var arguments, environment []string
	var yaml string
	for _, pair := range values {
		arguments = append(arguments, "--"+pair[0]+"="+pair[1])
		environment = append(environment, "TWINMQ_"+strings.ToUpper(strings.ReplaceAll(pair[0], "-", "_"))+"="+pair[1])
		yaml += pair[0] + ": " + pair[1] + "\n"
	}
	got, err := loadServe(t, "", nil, arguments...)
	expectConfig(t, want, got, err)
	got, err = loadServe(t, "", environment)
	expectConfig(t, want, got, err)
	got, err = loadServe(t, yaml, nil)
	expectConfig(t, want, got, err)
	got, err = loadServe(t, "\ufeff# saved on Windows\r\n---\r\n"+strings.ReplaceAll(yaml, "\n", " \r\n\r\n"), nil)
	expectConfig(t, want, got, err)
}

func TestAFlagBeatsAVariableBeatsTheFile(t *testing.T) {
	file := writeFile(t, "host: &h file\nbroker-name: file\ncluster-name: *h\nkafka-listen: [1, 2]\nnamesrv-addr:\n  - a:1\n  - b:2\n")
	environment := []string{"TWINMQ_CONFIG=" + file, "TWINMQ_HOST=variable", "TWINMQ_BROKER_NAME=variable", "TWINMQ_CLUSTER_NAME="}
	config, err := loadServe(t, "", environment, "--host", "flag", "--kafka-listen", "3", "--kafka-listen", "4")
	got := []any{config.Host, config.BrokerName, config.ClusterName, config.KafkaListen, config.NamesrvAddrs}
	want := []any{"flag", "variable", "file", []string{"3", "4"}, []string{"a:1", "b:2"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func TestBadFilesNameLineAndCause(t *testing.T) {
	for yaml, want := range map[string]string{
		"host: a\nflsh: sync":           `line 2: unknown key "flsh"`,
		"Data_Dir: x":                   `unknown key "Data_Dir"; write data-dir`,
		"help: true":                    `unknown key "help"`,
		"flush: sync\nflush: async":     "line 2: flush is already set on line 1",
		"flush: sync\n---\nflush: sync": "line 3: flush is already set on line 1",
		"flush: often":                  `line 1: flush "often": want async or sync`,
		"retention: 7":                  "with its unit",
		"delay-levels: [1s, 5]":         `line 1: delay-levels "5": at "5": want a positive duration`,
		"data-dir:":                     "data-dir has no value",
		"data-dir: ''":                  "the value is empty",
		"host: [a, b]":                  "host takes a single value",
		"kafka-listen: {port: 1}":       "kafka-listen takes a single value",
		"config: other.yaml":            "cannot name another file",
		"flush=sync":                    "line 1: want settings such as",
		"flush: sync\n\thost: a":        "line 2",
	} {
		if _, err := loadServe(t, yaml, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v; want %q", yaml, err, want)
		}
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	_, err := loadServe(t, "", []string{"TWINMQ_NODE_ID=0"})
	if want := `TWINMQ_NODE_ID="0": want a whole number from 1`; err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v; want %q", err, want)
	}
}

func FuzzApplyYAML(f *testing.F) {
	f.Add("flush: sync\nkafka-listen: [1, 2]\nhost: &a b\nbroker-name: *a\n---\npprof: yes\n")
	f.Fuzz(func(t *testing.T, yaml string) {
		serve, flags := &serveFlags{}, pflag.NewFlagSet("serve", pflag.ContinueOnError)
		serve.define(flags)
		err := applyYAML(flags, []byte(yaml))
		if err == nil && (serve.config.DataDir == "" || serve.config.SegmentSize <= 0 || serve.config.Retention == 0 || serve.config.NodeID < 1) {
			t.Fatalf("%q was accepted as %+v", yaml, serve.config)
		}
	})
}

func TestAClientAndABrokerTrustByDifferentVariables(t *testing.T) {
	if config, err := new(clientTLSFlags).resolve([]string{"TWINMQ_TLS_CA=absent.pem"}); config != nil || err != nil {
		t.Errorf("a broker's variable gives a client %v, %v", config, err)
	}
	environment := []string{"TWINMQ_CLIENT_CA=absent.pem"}
	if _, err := new(clientTLSFlags).resolve(environment); err == nil || !strings.Contains(err.Error(), "absent.pem") {
		t.Errorf("a client's variable gives it %v", err)
	}
	flags := newServeCommand(nil).Flags()
	if unknown, err := applyEnvironment(flags, environment); err != nil || len(unknown) > 0 || flags.Changed("tls-ca") {
		t.Errorf("a broker heeds a client's variable: %v, %v", unknown, err)
	}
}
