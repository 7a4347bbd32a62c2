//go:build !linux

package bench

import (
	"errors"
	"time"
)

func processCPU(int) (time.Duration, error) { return 0, errors.ErrUnsupported }

func processStatus(int) (string, Memory, error) { return "", Memory{}, errors.ErrUnsupported }
