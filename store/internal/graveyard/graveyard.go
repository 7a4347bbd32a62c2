// Package graveyard names the files that checkpoints refer to, and deletes those that are no longer
// in use once neither checkpoint can refer to them.
package graveyard

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/twinmq/twinmq/internal/vfs"
)

// checkpointsKept is how many must be published before an older one is sure to be gone.
const checkpointsKept = 2

// Directory is a directory of files that are named by number and never change.
type Directory struct {
	files vfs.FS
	path  string
	last  atomic.Uint32
	// changed is set while a Sweep may have something to do.
	changed atomic.Bool
	// unusedSince holds the count of checkpoints at which each file was first seen unused.
	unusedSince map[uint32]uint64
}

// Open lists a directory, which need not exist yet, and returns the numbers in it.
func Open(files vfs.FS, path string) (*Directory, map[uint32]bool, error) {
	d := &Directory{files: files, path: path, unusedSince: map[uint32]uint64{}}
	present, err := d.list()
	for number := range present {
		d.Reserve(number)
	}
	d.changed.Store(len(present) > 0)
	return d, present, err
}

func (d *Directory) list() (map[uint32]bool, error) {
	names, err := d.files.List(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	present := map[uint32]bool{}
	for _, name := range names {
		if number, err := strconv.ParseUint(name, 10, 32); err == nil {
			present[uint32(number)] = true
		}
	}
	return present, err
}

// Reserve keeps Create from using a number, whether or not its file exists. It is for the start.
func (d *Directory) Reserve(number uint32) { d.last.Store(max(d.last.Load(), number)) }

// Path returns a file's path.
func (d *Directory) Path(number uint32) string {
	return filepath.Join(d.path, fmt.Sprintf("%010d", number))
}

// Create makes a file with a new number, which is never zero.
func (d *Directory) Create() (vfs.File, uint32, error) {
	d.changed.Store(true)
	if err := d.files.MakeDirectory(d.path); err != nil {
		return nil, 0, err
	}
	number := d.last.Add(1)
	file, err := d.files.Create(d.Path(number))
	return file, number, err
}

// Discard removes a file that was never finished, so that no checkpoint knows it.
func (d *Directory) Discard(number uint32) {
	_ = d.files.Remove(d.Path(number)) // a later Sweep does it otherwise
}

// Retire notes that some file has gone out of use.
func (d *Directory) Retire() { d.changed.Store(true) }

// Sweep deletes the files that have been unused for two checkpoints, given how many were published so
// far, and passes each to forget. It reports whether others wait. No file may be under construction.
func (d *Directory) Sweep(inUse func() map[uint32]bool, checkpoints uint64, forget func(uint32)) (waiting bool, err error) {
	if !d.changed.Swap(false) {
		return false, nil
	}
	present, err := d.list()
	used := inUse()
	for number := range present {
		if used[number] {
			continue
		}
		since, seen := d.unusedSince[number]
		if !seen {
			d.unusedSince[number], since = checkpoints, checkpoints
		}
		if checkpoints < since+checkpointsKept {
			waiting = true
			continue
		}
		err = errors.Join(err, d.files.Remove(d.Path(number)))
		delete(d.unusedSince, number)
		forget(number)
	}
	if waiting || err != nil {
		d.changed.Store(true)
	}
	return waiting, err
}
