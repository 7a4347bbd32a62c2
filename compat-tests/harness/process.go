package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

const (
	// patience bounds a start or a stop. It is only ever reached by a broken broker.
	patience     = 3 * time.Minute
	logTailLines = 60
)

// A process is a child whose output is appended to a file.
type process struct {
	command   *exec.Cmd
	logPath   string
	startedAt time.Time
	exited    chan struct{}
	// exitErr may be read once exited is closed.
	exitErr error
}

// launch starts a program, pinned to cpus (in taskset's notation) unless that is empty.
func launch(logPath, cpus string, env []string, args ...string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	if cpus != "" {
		args = append([]string{"taskset", "--cpu-list", cpus}, args...)
	}
	command := exec.Command(args[0], args[1:]...)
	command.Dir = filepath.Dir(logPath)
	command.Env = append(inheritedEnvironment(), env...)
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = childAttributes()

	p := &process{command: command, logPath: logPath, startedAt: time.Now(), exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that thread must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			p.exitErr = command.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// inheritedEnvironment leaves out the developer's own broker settings.
func inheritedEnvironment() []string {
	var env []string
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "TWINMQ_") {
			env = append(env, variable)
		}
	}
	return env
}

func (p *process) pid() int { return p.command.Process.Pid }

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // Fails only if it has ended already.
	<-p.exited
}

// wait reports whether the process ended by itself in time; if not, it is killed.
func (p *process) wait(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		p.kill()
		return false
	}
}

// awaitReady polls until ready succeeds, and gives up at once if the process ends. The pause
// grows with the time waited, so that a start of any length is measured to about 2%.
func (p *process) awaitReady(ready func() error) error {
	for {
		err := ready()
		if err == nil {
			return nil
		}
		waited := time.Since(p.startedAt)
		if waited > patience {
			return fmt.Errorf("not ready after %v: %w\n%s", patience, err, logTail(p.logPath))
		}
		select {
		case <-p.exited:
			return fmt.Errorf("ended before it was ready (%v)\n%s", p.command.ProcessState, logTail(p.logPath))
		case <-time.After(max(time.Millisecond, waited/50)):
		}
	}
}

func (p *process) awaitLog(text string) error {
	return p.awaitReady(func() error {
		log, err := os.ReadFile(p.logPath)
		if err == nil && !bytes.Contains(log, []byte(text)) {
			return fmt.Errorf("its log lacks %q", text)
		}
		return err
	})
}

func logTail(path string) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}

func logOnFailure(t testing.TB, path string) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("end of %s:\n%s", filepath.Base(path), logTail(path))
		}
	})
}
