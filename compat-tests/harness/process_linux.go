package harness

import "syscall"

// childAttributes has the kernel kill the child when the test binary dies without cleaning up.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
