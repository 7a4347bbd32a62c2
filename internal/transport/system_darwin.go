package transport

import "time"

func nap(duration time.Duration) { time.Sleep(duration) }
