package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twinmq/twinmq"
	"github.com/twinmq/twinmq/internal/broker/offline"
)

const firstSegment = "commitlog/00000000000000000000"

func serveFrom(t *testing.T, directory string) operator {
	server, err := twinmq.Start(twinmq.Config{
		DataDir: directory, SegmentSize: 64 << 10, Logger: slog.New(slog.DiscardHandler),
		KafkaListen: []string{"0"}, NamesrvListen: "0", BrokerListen: "0", HTTPListen: "0", GRPCListen: "off", PeerListen: "off",
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return operator{t, server}
}

func stoppedBroker(t *testing.T) (directory string) {
	t.Parallel()
	directory = t.TempDir()
	o := serveFrom(t, directory)
	for _, value := range []string{"first", "second", "third\x1b[2J"} {
		run(t, "", "produce", "orders", value, "--server", o.server.HTTPAddr()).succeeds(t)
	}
	run(t, "correct horse\n", "user", "create", "ada", "--server", o.server.HTTPAddr()).succeeds(t)
	run(t, "", "store", "verify", "--data-dir", directory).fails(t, "locked")
	if err := o.server.Close(); err != nil {
		t.Fatal(err)
	}
	return directory
}

func overwrite(t *testing.T, path, old, fresh string) (damaged []byte) {
	content, err := os.ReadFile(path)
	if damaged = bytes.Replace(content, []byte(old), []byte(fresh), 1); err != nil || os.WriteFile(path, damaged, 0o600) != nil {
		t.Fatal("cannot change", path, err)
	}
	return damaged
}

func TestStoreVerifyAndRepairNameTheDamageAndTheLoss(t *testing.T) {
	directory := stoppedBroker(t)
	store := func(arguments ...string) outcome {
		return run(t, "", append(append([]string{"store"}, arguments...), "--data-dir", directory)...)
	}
	if sound := store("repair").succeeds(t); !strings.Contains(sound, "is sound") {
		t.Fatalf("of a sound directory it says %q", sound)
	}
	path := filepath.Join(directory, firstSegment)
	damaged := overwrite(t, path, "second", "SECOND")

	verified := store("verify", "--output", "json")
	verified.fails(t, "is damaged")
	var report offline.Report
	if err := json.Unmarshal([]byte(verified.stdout), &report); err != nil || len(report.Findings) != 1 || report.Findings[0].File != path {
		t.Fatalf("verify prints %s", verified.stdout)
	}
	asked := store("repair")
	asked.fails(t, "--yes")
	if want := fmt.Sprintf("%s, byte %d", path, report.Findings[0].Byte); !strings.Contains(asked.stdout, want) ||
		!strings.HasSuffix(asked.stdout, "A repair loses:\n  topic orders partition 0 offsets 1 to 1: the messages are lost\n") {
		t.Fatalf("repair prints %q", asked.stdout)
	}
	elsewhere := filepath.Join(t.TempDir(), "new")
	store("repair", "--yes", "--into", directory).fails(t, "is not empty")
	store("repair", "--yes", "--into", elsewhere).succeeds(t)
	store("verify").fails(t, "is damaged")
	store("repair", "--yes").succeeds(t)
	store("verify").succeeds(t)
	copies, _ := filepath.Glob(filepath.Join(directory, "damaged", "*", firstSegment))
	if kept, err := os.ReadFile(first(copies)); !bytes.Equal(kept, damaged) {
		t.Fatalf("the damaged file is not kept: %v", err)
	}
	for _, repaired := range []string{directory, elsewhere} {
		server := serveFrom(t, repaired).server.HTTPAddr()
		for _, wire := range []string{"kafka", "rocketmq"} {
			run(t, "", "consume", "orders", "--wire", wire, "--exit-at-end", "--server", server).prints(t, "first\nthird\x1b[2J\n")
		}
		if users := run(t, "", "user", "list", "--server", server).succeeds(t); !strings.Contains(users, "ada") {
			t.Errorf("the users after a repair:\n%s", users)
		}
	}
}

func TestStoreRepairSendsAMemberBackToItsGroup(t *testing.T) {
	directory := stoppedBroker(t)
	if err := os.WriteFile(filepath.Join(directory, "member"), []byte("TMQM, but no ballot"), 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "", "store", "repair", "--yes", "--data-dir", directory).fails(t, "--join", "--leave-group")
	run(t, "", "store", "repair", "--yes", "--leave-group", "--data-dir", directory).succeeds(t)
	run(t, "", "store", "verify", "--data-dir", directory).succeeds(t)
}

func TestStoreDumpShowsFactsAndMessagesOnALineEach(t *testing.T) {
	directory := stoppedBroker(t)
	text := run(t, "", "store", "dump", "--data-dir", directory).succeeds(t)
	for _, want := range []string{firstSegment + ":28 entry index=1 ", `name="orders"`, ` offset=2 partition=0 `, `topic="orders" value="third\u001b[2J"` + "\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("the dump lacks %q:\n%s", want, text)
		}
	}
	if !strings.Contains(text, " access\n") || strings.Contains(text, " access ") {
		t.Errorf("the dump shows more or less of a user than the fact's kind:\n%s", text)
	}
	var types []string
	for line := range strings.Lines(run(t, "", "store", "dump", "--topic", "orders", "-o", "json", "--data-dir", directory).succeeds(t)) {
		var item offline.Item
		if err := json.Unmarshal([]byte(line), &item); err != nil {
			t.Fatal(err)
		}
		types = append(types, item.Type)
	}
	if got := strings.Join(types, " "); got != "fact message fact message fact message" {
		t.Errorf("one topic's dump has %s", got)
	}
}

func TestStoreCommandsTouchNothingThatIsNoStore(t *testing.T) {
	directory := t.TempDir()
	run(t, "", "store", "verify", "--data-dir", filepath.Join(directory, "missing")).fails(t, "does not exist")
	run(t, "", "store", "repair", "--yes", "--data-dir", directory).fails(t, "holds no broker's data")
	if left, _ := os.ReadDir(directory); len(left) > 0 {
		t.Errorf("it made %v", left)
	}
}

func TestRestoreAndVerifyFindTheDirectoryOfServe(t *testing.T) {
	o, backup := serveFrom(t, t.TempDir()), filepath.Join(t.TempDir(), "backup.tar")
	run(t, "", "produce", "orders", "kept", "--server", o.server.HTTPAddr()).succeeds(t)
	run(t, "", "backup", backup, "--server", o.server.HTTPAddr()).succeeds(t)
	directory := t.TempDir()
	for _, arguments := range [][]string{{"restore", backup}, {"store", "verify"}} {
		process := newProcess(t, []string{dataDirVariable + "=" + directory}, arguments...)
		process.Dir = t.TempDir()
		if output, err := process.CombinedOutput(); err != nil || !strings.Contains(string(output), directory) {
			t.Fatalf("%s: %v: %s", arguments, err, output)
		}
	}
	other := t.TempDir()
	if got := run(t, "", "restore", backup, "--data-dir", other, "--output", "json").succeeds(t); !strings.Contains(got, `"dataDir": "`+other+`"`) {
		t.Errorf("a restore prints %q", got)
	}
	if got := run(t, "", "consume", "orders", "--exit-at-end", "--server", serveFrom(t, directory).server.HTTPAddr()).succeeds(t); got != "kept\n" {
		t.Errorf("the restored broker has %q", got)
	}
}
