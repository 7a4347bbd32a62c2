package broker

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/twinmq/twinmq/internal/replication"
	"github.com/twinmq/twinmq/internal/vfs"
	"github.com/twinmq/twinmq/store"
)

// The marker lasts from before a backup is read until its first opening has made it a
// lone node's. No broker starts beside it, and another restore begins anew.
const restoringMarker, restoringContent = "restoring", "TMQR\x00\x00\x00\x01"

// Backup writes a copy of all that is committed, while the broker goes on.
func (b *Broker) Backup(out io.Writer) error { return b.store.WriteCopy(out, nil) }

// Restore fills an empty data directory from a backup. The result is a lone node's, whatever the backup was
// taken from, and as after a power loss its clients may have seen more than it holds.
func Restore(options Options, backup io.Reader) error {
	lock, err := store.Lock(options.FS, options.DataDir)
	if err != nil {
		return err
	}
	if err = errors.Join(unpack(options, backup), lock.Close()); err != nil {
		return err
	}
	options.restored = true
	b, err := Open(options)
	if err != nil {
		return err
	}
	if err := b.Close(); err != nil {
		return err
	}
	return errors.Join(options.FS.Remove(filepath.Join(options.DataDir, restoringMarker)), options.FS.SyncDirectory(options.DataDir))
}

func unpack(options Options, backup io.Reader) error {
	incoming := &store.Incoming{FS: options.FS, Directory: options.DataDir}
	taken, storeErr := incoming.HasStore()
	identity, identityErr := replication.LoadIdentity(options.FS, options.DataDir)
	if err := errors.Join(storeErr, identityErr); err != nil {
		return err
	}
	if identity.ID != 0 || taken && !errors.Is(CheckRestore(options.FS, options.DataDir), errRestoreCutShort) {
		return fmt.Errorf("%s holds a broker's data already; restore into an empty directory", options.DataDir)
	}
	marker := filepath.Join(options.DataDir, restoringMarker)
	if err := vfs.Replace(options.FS, marker, []byte(restoringContent)); err != nil {
		return err
	}
	if _, err := incoming.Read(backup); err != nil {
		if err = errors.Join(err, incoming.Discard()); !taken {
			err = errors.Join(err, options.FS.Remove(marker))
		}
		return err
	}
	return incoming.Accept()
}

var errRestoreCutShort = errors.New("a restore was cut short; run it again")

// CheckRestore refuses a directory that a restore has begun to fill.
func CheckRestore(files vfs.FS, directory string) error {
	_, err := vfs.ReadFile(files, filepath.Join(directory, restoringMarker))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s: %w", directory, errRestoreCutShort)
}
