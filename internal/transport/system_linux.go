package transport

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// nap sleeps for less than a millisecond, to which the runtime would round up. It keeps its processor,
// whose handing over would cost more than the pause saves. A signal, such as the garbage collector's, ends it.
func nap(duration time.Duration) {
	span := unix.NsecToTimespec(int64(duration))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&span)), 0, 0)
}
