//go:build verify && linux

package performance

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// machine names the two CPUs of the run, in taskset's notation.
type machine struct {
	brokerCPU, loadCPU string
	description        string
}

// findMachine takes the first two CPUs that this process may use.
func findMachine(t *testing.T) machine {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	if allowed.Count() < 2 {
		t.Fatal("the run needs two CPUs: one for the broker and one for the load")
	}
	var cpus []string
	for cpu := 0; len(cpus) < 2; cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, strconv.Itoa(cpu))
		}
	}
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		t.Fatal(err)
	}
	return machine{
		brokerCPU: cpus[0], loadCPU: cpus[1],
		description: fmt.Sprintf("%d CPUs (%s), %.0f GiB of memory, Linux %s, %s. Broker on CPU %s, load on CPU %s.",
			allowed.Count(), strings.TrimSpace(runtime.GOARCH+" "+procField(t, "/proc/cpuinfo", "model name")),
			procMiB(t, "/proc/meminfo", "MemTotal")/1024, unix.ByteSliceToString(system.Release[:]), runtime.Version(),
			cpus[0], cpus[1]),
	}
}

// cpuTime reads a process's CPU clock, whose id Linux derives from the pid.
func cpuTime(t *testing.T, pid int) time.Duration {
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil {
		t.Fatal(err)
	}
	return time.Duration(used.Nano())
}

func memoryMiB(t *testing.T, pid int, field string) float64 {
	return procMiB(t, fmt.Sprintf("/proc/%d/status", pid), field)
}

func procMiB(t *testing.T, path, field string) float64 {
	var kibibytes float64
	if _, err := fmt.Sscanf(procField(t, path, field), "%f kB", &kibibytes); err != nil {
		t.Fatalf("%s in %s: %v", field, path, err)
	}
	return kibibytes / 1024
}

// procField returns the value on a file's first "field: value" line, or "".
func procField(t *testing.T, path, field string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for entry := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(entry, ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
