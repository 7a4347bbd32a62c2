// Package kafkaconfig holds the settings of the Kafka front end. They live here
// so that the public package kafkaapi promises nothing about them.
package kafkaconfig

import (
	"io"
	"log/slog"

	"github.com/twinmq/twinmq/internal/clock"
)

// Settings configure a kafkaapi.Server. A nil field takes the broker's own value.
type Settings struct {
	// NodeID is the broker id that clients see as leader, coordinator and controller.
	NodeID int32
	Logger *slog.Logger
	// Clock times long polls and group sessions. Long polls wait inside the
	// broker, so it must tell the same time as the broker's.
	Clock clock.Clock
	// Random makes member ids.
	Random io.Reader
}
