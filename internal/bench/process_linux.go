package bench

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// processCPU returns the user and system time of all of a process's threads, ended ones included.
// Its CPU clock counts nanoseconds, where /proc counts 10 ms ticks.
func processCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2
	id := ^int32(pid)<<3 | schedulerClock // what clock_getcpuclockid(3) computes
	var spent unix.Timespec
	err := unix.ClockGettime(id, &spent)
	if errors.Is(err, unix.EINVAL) {
		return 0, fmt.Errorf("no process %d is running on this machine", pid)
	}
	if err != nil {
		return 0, fmt.Errorf("read the CPU clock of process %d: %w", pid, err)
	}
	return time.Duration(spent.Nano()), nil
}

func processStatus(pid int) (name string, memory Memory, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return "", memory, fmt.Errorf("read the memory of process %d: %w", pid, err)
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(line, ":")
		fields[key] = strings.TrimSpace(value)
	}
	for key, mebibytes := range map[string]*float64{"RssAnon": &memory.AnonymousMiB, "VmRSS": &memory.ResidentMiB} {
		var kibibytes int64
		if _, err := fmt.Sscanf(fields[key], "%d kB", &kibibytes); err != nil {
			return "", memory, fmt.Errorf("process %d reports no %s: it has ended or belongs to the kernel", pid, key)
		}
		*mebibytes = float64(kibibytes) / 1024
	}
	return fields["Name"], memory, nil
}
