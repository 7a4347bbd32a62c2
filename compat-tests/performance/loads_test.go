//go:build verify && linux

package performance

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	apache "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/require"

	"github.com/twinmq/twinmq/compat-tests/internal/rocketmqtest"
	"github.com/twinmq/twinmq/internal/bench"
)

// shrink makes a load small in a trial.
func shrink(options bench.Options) bench.Options {
	if *messages > 0 {
		few := max(16, *messages/10)
		options.Messages, options.Partitions, options.Senders = min(options.Messages, *messages), min(options.Partitions, few), min(options.Senders, few)
	}
	return options
}

// aim completes a load for one broker.
func (c *contest) aim(b *broker, options bench.Options) bench.Options {
	options.Address, options.BrokerPID, options.ReplicaPIDs, options.Watch = b.address(), b.pid(), b.replicas, c.watch
	if b.name == bare {
		options.Consume, options.Unread = false, true
	}
	return shrink(options)
}

// open starts a session, whose topic is deleted when the test ends.
func open(t *testing.T, b *broker, options bench.Options) *bench.Session {
	session, err := bench.Open(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() {
		b.alone(t, func() { require.NoError(t, session.Close(t.Context())) })
		dropCache(t, b.pid())
	})
	return session
}

func playRound(t *testing.T, session *bench.Session) bench.Round {
	round, err := session.Round(t.Context())
	require.NoError(t, err)
	return round
}

func reread(t *testing.T, session *bench.Session) bench.Phase {
	phase, err := session.Reread(t.Context())
	require.NoError(t, err)
	return phase
}

// sending is a side whose rounds send and check the load's messages.
func (c *contest) sending(t *testing.T, b *broker, options bench.Options) side {
	session := open(t, b, c.aim(b, options))
	return side{round: func() figures {
		round := playRound(t, session)
		measured := figures{
			brokerCPU: *round.Send.BrokerCPU, loadCPU: *round.Send.LoadCPU, throughput: round.Send.MessagesPerSecond,
			acknowledgement: round.Acknowledgement.P99, anonymousMemory: round.BrokerMemory.AnonymousMiB,
		}
		if round.Batches > 0 {
			measured[batchSize] = float64(round.Messages) / float64(round.Batches)
		}
		if b.wire == rocketMQ {
			measured[refusals] = float64(round.BusyRefusals)
		}
		if options.Rate > 0 {
			// The bare server delivers nothing, so its floor is the acknowledgement.
			latency := round.Acknowledgement
			if round.Delivery != nil {
				latency = *round.Delivery
			}
			measured[latencyMedian], measured[latencyTail] = latency.P50, latency.P99
		}
		return measured
	}}
}

func sends(options bench.Options) func(*testing.T, *contest, []*broker) {
	return func(t *testing.T, c *contest, brokers []*broker) {
		c.compare(t, brokers, func(b *broker) side { return c.sending(t, b, options) })
	}
}

// backlog sends one round, and then reads it from the page cache, several times to a round.
func backlog(options bench.Options, passes int) func(*testing.T, *contest, []*broker) {
	whole(&options)
	options.Unread = true
	return func(t *testing.T, c *contest, brokers []*broker) {
		c.compare(t, readable(brokers), func(b *broker) side {
			session := open(t, b, c.aim(b, options))
			playRound(t, session)
			return side{keepsCache: true, round: func() figures {
				measured := figures{}
				for range passes {
					phase := reread(t, session)
					measured[brokerCPU] += *phase.BrokerCPU / float64(passes)
					measured[loadCPU] += *phase.LoadCPU / float64(passes)
					measured[throughput] += phase.MessagesPerSecond / float64(passes)
				}
				return measured
			}}
		})
	}
}

// creation times a new topic. A round takes a JVM so long that it is its own warm-up.
func creation(options bench.Options) func(*testing.T, *contest, []*broker) {
	return func(t *testing.T, c *contest, brokers []*broker) {
		c.compare(t, brokers, func(b *broker) side {
			round := func() figures {
				stop := c.watch()
				session, err := bench.Open(t.Context(), c.aim(b, options))
				stop()
				require.NoError(t, err)
				require.NoError(t, session.Close(t.Context()))
				return figures{seconds: session.CreationTime.Seconds()}
			}
			round()
			return side{round: round, cold: b.Stock}
		})
	}
}

// fill stores gigabytes of checked messages in a topic that lasts as long as the test.
func (c *contest) fill(t *testing.T, b *broker, options bench.Options, gigabytes int, keepsCache bool) *bench.Session {
	whole(&options)
	options.Settle, options.Unread, options.KeepTopic = 0, true, true
	options = c.aim(b, options)
	options.BrokerPID, options.Watch = 0, nil // a restart changes the process
	session := open(t, b, options)
	rounds := (int64(gigabytes)*1e9-1)/int64(options.Messages*options.Size) + 1
	if *messages > 0 {
		rounds = int64(gigabytes)
	}
	for range rounds {
		playRound(t, session)
		reread(t, session)
		if !keepsCache {
			dropCache(t, b.pid())
		}
	}
	return session
}

// restarting is a side that is killed the moment that a round's messages are stored, and must
// then serve every partition to its end and give those messages back.
func restarting(t *testing.T, b *broker, session *bench.Session) side {
	return side{cold: true, keepsCache: true, round: func() figures {
		playRound(t, session)
		b.kill()
		began := time.Now()
		b.launch()
		awaitService(t, b.KafkaAddr, kafkaListsBroker)
		require.NoError(t, session.AwaitRecovery(t.Context()))
		elapsed := time.Since(began)
		reread(t, session)
		return figures{seconds: elapsed.Seconds()}
	}}
}

func measureRestart(t *testing.T, c *contest, brokers []*broker) {
	// The long linger only makes the filling quicker.
	options := load(franz(time.Second, 16<<10, "none"), 1024, 1, 131_072, 250_000, partitions(5000))
	c.compare(t, readable(brokers), func(b *broker) side { return restarting(t, b, c.fill(t, b, options, 5, true)) })
}

func measureGoClient(t *testing.T, c *contest, brokers []*broker) {
	c.compare(t, brokers, func(b *broker) side {
		connect := func(_ context.Context, topic string) (bench.Producer, error) {
			rocketmqtest.AwaitRoute(t, b.NamesrvAddr, topic, rocketmqtest.Success)
			return goClient{rocketmqtest.Producer(t, b.NamesrvAddr), topic}, nil
		}
		return c.sending(t, b, load(bench.RocketMQClient{Connect: connect}, 1024, 4, 16, 40_000))
	})
}

// goClient sends through rocketmq-client-go.
type goClient struct {
	producer apache.Producer
	topic    string
}

func (g goClient) Send(ctx context.Context, queue int, body []byte) error {
	message := primitive.NewMessage(g.topic, body)
	message.Queue = rocketmqtest.Queue(g.topic, queue)
	result, err := g.producer.SendSync(ctx, message)
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "CODE: 2,"): // the client has no typed error for it
		return bench.ErrBusy
	case err == nil && result.Status != primitive.SendOK:
		return fmt.Errorf("the send ended with status %d", result.Status)
	}
	return err
}

func (g goClient) Close() { _ = g.producer.Shutdown() }

// idleAfter is how long a new broker is left alone before its memory is read.
const idleAfter = 5 * time.Second

func startRow() row {
	r := row{name: "start", measure: func(t *testing.T, c *contest, _ []*broker) {
		for _, name := range c.brokers {
			if name == bare {
				continue
			}
			t.Run(name, func(t *testing.T) {
				b := c.start(t, name, setup{neverPaused: true})
				time.Sleep(idleAfter)
				c.record(name, figures{
					seconds: b.startTime.Seconds(), anonymousMemory: memoryMiB(t, b.pid(), "RssAnon"), residentMemory: memoryMiB(t, b.pid(), "VmRSS"),
				})
			})
		}
	}}
	for _, l := range []line{
		{title: "First start", figure: seconds, base: kafka, maxRatio: 1.0 / 30},
		{title: "First start", figure: seconds, base: rocketMQ},
		{title: "Idle", figure: residentMemory, base: kafka, limit: 30},
		{title: "Idle", figure: residentMemory, base: rocketMQ},
	} {
		l.row, l.own = r.name, twinMQ
		r.lines = append(r.lines, l)
	}
	return r
}
