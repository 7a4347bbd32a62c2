package bench

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestCPUClockIsThatOfTheWholeProcess(t *testing.T) {
	own := func() time.Duration {
		var spent unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent); err != nil {
			t.Fatal(err)
		}
		return time.Duration(spent.Nano())
	}
	before := own()
	got, err := processCPU(os.Getpid())
	if after := own(); err != nil || got < before || got > after {
		t.Errorf("got %v, %v; want from %v to %v", got, err, before, after)
	}
}

func TestMeterFollowsAnotherProcessUntilItEnds(t *testing.T) {
	child := exec.CommandContext(t.Context(), "sleep", "600")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	m, err := newMeter(child.Process.Pid)
	if err != nil || m.pid != child.Process.Pid || m.unavailable != "" {
		t.Fatalf("got %+v, %v", m, err)
	}
	watch := m.start()
	if err := child.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = child.Wait() // reports the kill
	if _, err := watch.stop(1, 1, time.Second); err == nil || !strings.Contains(err.Error(), "no process") {
		t.Errorf("a broker that ended gave %v", err)
	}
	if _, err := newMeter(child.Process.Pid); err == nil || !strings.Contains(err.Error(), "--broker-pid: no process") {
		t.Errorf("an unused pid gave %v", err)
	}
}
