package bench

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// meter reads what the broker's process and this one cost.
type meter struct {
	pid      int // 0 when the broker is not measured
	replicas []int
	name     string
	// unavailable says why the broker is not measured.
	unavailable string
}

func newMeter(pid int) (meter, error) {
	if pid == 0 {
		return meter{unavailable: "give --broker-pid, on the broker's machine"}, nil
	}
	_, err := processCPU(pid)
	if errors.Is(err, errors.ErrUnsupported) {
		return meter{unavailable: "reading another process's CPU clock needs Linux"}, nil
	}
	if err != nil {
		return meter{}, fmt.Errorf("--broker-pid: %w", err)
	}
	name, _, err := processStatus(pid)
	if err != nil {
		return meter{}, fmt.Errorf("--broker-pid: %w", err)
	}
	return meter{pid: pid, name: name}, nil
}

func (m meter) memory() (*Memory, error) {
	if m.pid == 0 {
		return nil, nil
	}
	_, memory, err := processStatus(m.pid)
	return &memory, err
}

func (m meter) brokerCPU() (total time.Duration, err error) {
	for _, pid := range append([]int{m.pid}, m.replicas...) {
		spent, failure := processCPU(pid)
		total, err = total+spent, errors.Join(err, failure)
	}
	return total, err
}

// stopwatch holds the CPU clocks at the start of a phase.
type stopwatch struct {
	meter
	broker, load time.Duration
	err          error
}

func (m meter) start() stopwatch {
	watch := stopwatch{meter: m}
	watch.load, _ = processCPU(os.Getpid()) // stop meets the same failure
	if m.pid != 0 {
		watch.broker, watch.err = m.brokerCPU()
	}
	return watch
}

// stop returns the figures of a phase that moved the messages in the elapsed time.
func (w stopwatch) stop(messages, size int, elapsed time.Duration) (Phase, error) {
	seconds := max(elapsed, time.Microsecond).Seconds()
	phase := Phase{
		Seconds:           seconds,
		MessagesPerSecond: float64(messages) / seconds,
		MiBPerSecond:      float64(messages) * float64(size) / (1 << 20) / seconds,
	}
	perMessage := func(spent time.Duration) *float64 { return new(spent.Seconds() * 1e6 / float64(messages)) }
	if load, err := processCPU(os.Getpid()); err == nil {
		phase.LoadCPU = perMessage(load - w.load)
	}
	if w.pid == 0 || w.err != nil {
		return phase, w.err
	}
	broker, err := w.brokerCPU()
	phase.BrokerCPU = perMessage(broker - w.broker)
	return phase, err
}
