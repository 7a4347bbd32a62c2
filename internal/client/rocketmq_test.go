package client

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twinmq/twinmq"
	"github.com/twinmq/twinmq/internal/remote"
	"github.com/twinmq/twinmq/protocol/rocketmq"
)

func TestARetryFollowsAMasterThatMoves(t *testing.T) {
	target := startBroker(t, twinmq.Config{BrokerName: "names", DisableAutoCreateTopics: true})[RocketMQ]
	directory := t.TempDir()
	startMaster := func() *twinmq.Server {
		server, err := twinmq.Start(twinmq.Config{
			DataDir: directory, SegmentSize: 1 << 20, Logger: slog.New(slog.DiscardHandler), NamesrvAddrs: []string{target.Addr},
			KafkaListen: []string{"0"}, NamesrvListen: "off", BrokerListen: "0", HTTPListen: "off",
		})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Close() })
		return server
	}
	old := startMaster()
	produce(t, Target{Wire: Kafka, Addr: old.KafkaAddr(), Topic: target.Topic, Timeout: target.Timeout}, 0, Message{Value: []byte("x")})
	client, err := dialRocketMQ(t.Context(), target)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	queues, err := client.queues(t.Context(), target.Topic, rocketmq.PermissionRead)
	registering, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for errors.Is(err, ErrUnknownTopic) && pause(registering, retryPause) == nil {
		queues, err = client.queues(t.Context(), target.Topic, rocketmq.PermissionRead)
	}
	if err != nil {
		t.Fatal(err)
	}

	var moved *twinmq.Server
	err = client.persistAtMaster(t.Context(), queues[0], 0, func(_ context.Context, addr string) error {
		if moved == nil {
			_ = old.Close()
			moved = startMaster()
		}
		if addr != moved.BrokerAddr() {
			return remote.ErrUnavailable
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if end, err := client.offset(t.Context(), queues[0], client.aboutQueue(rocketmq.RequestMaxOffset, queues[0])); end != 1 || err != nil {
		t.Errorf("the new master ends at %d, %v", end, err)
	}
}
