package sdk

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/twinmq/twinmq/internal/remote"
)

// Option is a setting for [Dial].
type Option func(*settings)

type settings struct {
	remote.Config
	sendTimeout      time.Duration
	bufferedMessages int
	bufferedBytes    int
	compression      Compression
	selector         QueueSelector
	propagator       *propagator
}

func defaultSettings() settings {
	host, _ := os.Hostname() // only for people: the random part makes the id unique
	return settings{
		Config: remote.Config{
			ClientID:        fmt.Sprintf("%s@%d#%s", host, os.Getpid(), rand.Text()[:10]),
			ProducerGroup:   "twinmq-sdk",
			Dial:            new(net.Dialer).DialContext,
			RequestTimeout:  10 * time.Second,
			RefreshInterval: 30 * time.Second,
			Logger:          slog.New(errorsOnly{slog.Default().Handler()}),
		},
		sendTimeout:      30 * time.Second,
		bufferedMessages: 10_000,
		bufferedBytes:    32 << 20,
	}
}

func (s *settings) check() error {
	switch {
	case s.ClientID == "" || checkText(s.ClientID) != nil:
		return fmt.Errorf("WithClientID: %q is empty or not plain text", s.ClientID)
	case s.Dial == nil:
		return errors.New("WithDialer: the function is nil")
	case s.Logger == nil:
		return errors.New("WithLogger: the logger is nil")
	case (s.AccessKey == "") != (s.SecretKey == ""):
		return errors.New("WithCredentials: the access key and the secret key must both be set")
	case s.RequestTimeout <= 0:
		return fmt.Errorf("WithRequestTimeout: %v is not positive", s.RequestTimeout)
	case s.RefreshInterval <= 0 || s.RefreshInterval > time.Minute:
		return fmt.Errorf("WithRefreshInterval: %v is not above zero and at most a minute", s.RefreshInterval)
	case s.sendTimeout <= 0:
		return fmt.Errorf("WithSendTimeout: %v is not positive", s.sendTimeout)
	case s.bufferedMessages <= 0 || s.bufferedBytes <= 0:
		return fmt.Errorf("WithSendBuffer: %d messages and %d bytes are not both positive", s.bufferedMessages, s.bufferedBytes)
	case s.compression < NoCompression || s.compression > Zstd:
		return fmt.Errorf("WithCompression: %d is no codec", s.compression)
	case s.propagator != nil:
		return s.propagator.unfit
	}
	return nil
}

func splitNameServers(list string) ([]string, error) {
	addresses := strings.Fields(strings.NewReplacer(";", " ", ",", " ").Replace(list))
	if len(addresses) == 0 {
		return nil, errors.New("no name server is given")
	}
	for _, address := range addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, fmt.Errorf("the name server %q is not HOST:PORT: %w", address, err)
		}
	}
	return addresses, nil
}

// WithLogger reports what the client recovers from by itself, such as lost connections. Without it only
// errors are logged, to [slog.Default]: recovered panics, and failures that no call or callback reports.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.Logger = logger } }

// WithTLS secures the connections to name servers and brokers. Without a ServerName, each server's
// certificate must name the host that is dialled. A nil config leaves TLS off.
func WithTLS(config *tls.Config) Option { return func(s *settings) { s.TLS = config.Clone() } }

// Credentials are a TwinMQ user's name and password, or an account in RocketMQ's access control.
type Credentials struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	AccessKey, SecretKey string
	// SecurityToken accompanies temporary keys.
	SecurityToken string
}

// WithCredentials signs every request.
func WithCredentials(credentials Credentials) Option {
	return func(s *settings) {
		s.AccessKey, s.SecretKey, s.SecurityToken = credentials.AccessKey, credentials.SecretKey, credentials.SecurityToken
	}
}

// WithClientID sets the name under which brokers and the other members of a group know this client.
// No two live clients may share one. The default is HOST@PID#RANDOM.
func WithClientID(id string) Option { return func(s *settings) { s.ClientID = id } }

// WithDialer opens connections with dial, for instance through a proxy. [WithTLS] applies on top.
func WithDialer(dial func(ctx context.Context, network, address string) (net.Conn, error)) Option {
	return func(s *settings) { s.Dial = dial }
}

// WithRequestTimeout bounds one attempt to connect, or to get an answer. The default is 10 seconds.
func WithRequestTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.RequestTimeout = timeout }
}

// WithRefreshInterval sets how often routes are refreshed and heartbeats sent while nothing fails. The
// default is 30 seconds, and the most is a minute: brokers forget a client after two.
func WithRefreshInterval(interval time.Duration) Option {
	return func(s *settings) { s.RefreshInterval = interval }
}

// WithSendTimeout sets how long a message is retried. The default is 30 seconds.
func WithSendTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.sendTimeout = timeout }
}

// WithSendBuffer bounds what [Client.SendAsync] has accepted and not yet reported. The default is
// 10,000 messages and 32 MiB. An empty buffer takes a message of any size, and callbacks may fill
// it to twice these bounds.
func WithSendBuffer(messages, bytes int) Option {
	return func(s *settings) { s.bufferedMessages, s.bufferedBytes = messages, bytes }
}

// Compression is a codec for bodies.
type Compression int

// The codecs. Every RocketMQ client reads Zlib. The others need this SDK, Java 4.9.4 or a Kafka client.
const (
	NoCompression Compression = iota
	Zlib
	LZ4
	Zstd
)

// WithCompression compresses bodies of 4 KiB and more, where that makes them smaller. The protocol has
// no compressed batches, so each such message takes a request of its own. The default is none.
func WithCompression(codec Compression) Option { return func(s *settings) { s.compression = codec } }

// QueueSelector returns the index in queues of the queue for a message. The queues are sorted by broker
// name and id, and must not be modified. It is called concurrently.
type QueueSelector func(message Message, queues []MessageQueue) int

// WithQueueSelector replaces the choice of queue by key. A message stays with the chosen queue even if
// its broker is failing. A negative index leaves that message to the default choice.
func WithQueueSelector(selector QueueSelector) Option {
	return func(s *settings) { s.selector = selector }
}
