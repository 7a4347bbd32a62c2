package main

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/wiring"
)

func newBackupCommand(s *server) *cobra.Command {
	return action{
		use: "backup FILE", short: "Save a consistent copy of a running broker",
		long: `Save all that a running broker has committed to a new file: messages, topics, offsets,
timers and the rest. In a group it comes from the node that --server names, which may be
a follower.`,
		example: `  twinmq backup orders-2030-01-02.tar`,
		run:     takeBackup,
	}.command(s)
}

type savedBackup struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

// takeBackup gives the file its name only once it is whole and synced.
func takeBackup(a *admin, arguments []string) error {
	path := arguments[0]
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists already; choose another name", path)
	}
	file, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	size, err := a.api.Backup(a.ctx, file)
	if err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return a.done(savedBackup{path, size}, "saved %d bytes to %s", size, path)
}

type restoredDirectory struct {
	DataDir string `json:"dataDir"`
}

func newRestoreCommand(environment []string) *cobra.Command {
	dataDir := dataDirFlag{environment: environment}
	return action{
		use: "restore FILE", short: "Fill an empty data directory from a backup",
		long: `Fill an empty data directory from a backup, and verify it. No broker may be running on the
directory. The result is a lone broker, which other nodes can join.`,
		example: `  twinmq restore orders-2030-01-02.tar --data-dir /var/lib/twinmq`,
		flags:   func(flags *pflag.FlagSet) { dataDir.define(flags, "where the broker will keep its messages") },
		run: func(a *admin, arguments []string) error {
			file, err := os.Open(arguments[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }()
			directory := dataDir.resolve()
			if err := wiring.Restore(directory, bufio.NewReader(file)); err != nil {
				return fmt.Errorf("cannot restore %s: %w", arguments[0], err)
			}
			return a.done(restoredDirectory{directory}, "restored; start it with: twinmq serve --data-dir %s", directory)
		},
	}.localCommand()
}
