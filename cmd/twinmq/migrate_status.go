package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
)

const (
	migrationPoll = 250 * time.Millisecond
	watchInterval = 2 * time.Second
	forever       = time.Duration(math.MaxInt64)
	// clearScreen also moves the cursor to the top.
	clearScreen = "\x1b[H\x1b[2J"
)

var migrationLayout = layout[adminapi.Migration]{"MIGRATION STATE FROM TOPICS PROBLEM", func(migration adminapi.Migration) []any {
	state := "running"
	if migration.Stopped {
		state = "stopped"
	} else if migration.Problem != "" {
		state = "held up"
	}
	return []any{migration.Name, state, migration.From, migration.Patterns, migration.Problem}
}}

var mirrorLayout = layout[adminapi.MirroredTopic]{"TOPIC PHASE COPIED MESSAGES LAG SECONDS TIMERS HALVES DIRECT-WRITE", func(topic adminapi.MirroredTopic) []any {
	if topic.Phase == adminapi.PhaseFinished || topic.Phase == adminapi.PhaseReadOnly {
		return []any{topic.Topic, topic.Phase, "", "", "", "", "", "", ""}
	}
	timers, halves, direct := fmt.Sprint(topic.Timers), fmt.Sprint(topic.Halves), ""
	if topic.Uncounted != "" {
		timers, halves = timers+"+", halves+"+"
	}
	if topic.LastDirectWriteAt != nil {
		direct = string(*topic.LastDirectWriteAt)
	}
	return []any{topic.Topic, topic.Phase, share(topic.Messages-topic.Lag, topic.Messages), topic.Messages, topic.Lag, fmt.Sprintf("%.1f", topic.LagSeconds), timers, halves, direct}
}}

var movingGroupLayout = layout[adminapi.MovingGroup]{"GROUP MEMBERS-ON IN-STEP", func(group adminapi.MovingGroup) []any {
	return []any{group.Group, group.Side, group.InStep}
}}

// share draws a bar that is full only when nothing lacks.
func share(part, whole int64) string {
	const width = 20
	percent := 100
	if part < whole {
		percent = min(int(100*float64(max(part, 0))/float64(whole)), 99)
	}
	filled := percent * width / 100
	return fmt.Sprintf("[%s%s]%d%%", strings.Repeat("#", filled), strings.Repeat(".", width-filled), percent)
}

func printMigration(a *admin, migration adminapi.Migration) error {
	if a.asJSON() {
		return a.printJSON(migration)
	}
	sections := []string{migrationLayout.table([]adminapi.Migration{migration}).String(), "no topic of the source matches yet\n"}
	if len(migration.Topics) > 0 {
		sections[1] = mirrorLayout.table(migration.Topics).String()
	}
	if len(migration.Groups) > 0 {
		sections = append(sections, movingGroupLayout.table(migration.Groups).String())
	}
	var remarks strings.Builder
	remark := func(applies bool, format string, arguments ...any) {
		if applies {
			remarks.WriteString(escapeLine(fmt.Sprintf(format, arguments...)) + "\n")
		}
	}
	for _, topic := range migration.Topics {
		remark(topic.Problem != "", "topic %s: %s", topic.Topic, topic.Problem)
		remark(topic.Uncounted != "", "topic %s: more timers or half messages may be pending: %s", topic.Topic, topic.Uncounted)
		remark(topic.OpenTransactions > 0, "topic %s: %s on the source", topic.Topic, counted(topic.OpenTransactions, "open transaction"))
		remark(topic.ToReturn > 0, "topic %s: up to %s still to go to the source", topic.Topic, counted(topic.ToReturn, "message"))
	}
	for _, group := range migration.Groups {
		remark(group.Problem != "", "group %s: %s", group.Group, group.Problem)
	}
	return a.printSections(append(sections, remarks.String()+findingsText(migration.Findings))...)
}

func migrateStatus() action {
	var asked adminapi.MigrationPart
	var wait time.Duration
	var watch bool
	return action{
		use: "status [NAME]", aliases: []string{"list", "ls"}, short: "Show a migration's lag, topics and groups, or list all migrations",
		long: `Show each topic's lag in messages and seconds, and where each group consumes. DIRECT-WRITE is
when the source last took a write that did not come through TwinMQ. A group is in step when
both sides have the same offsets for it.`,
		example: `  twinmq migrate status
  twinmq migrate status shop --watch
  twinmq migrate status shop --topic orders --wait 1h`,
		flags: func(flags *pflag.FlagSet) {
			define(flags, &asked.Topic, parseText, "topic", "TOPIC", "", "only this topic")
			define(flags, &wait, parseDuration, "wait", "DURATION", "", "wait until no topic lags and no group's offsets wait to be copied; fail after this long")
			defineSwitch(flags, &watch, "watch,w", false, "show it again every two seconds")
		},
		run: func(a *admin, arguments []string) error {
			switch asked.Name = first(arguments); {
			case asked.Name == "" && (asked.Topic != "" || wait > 0 || watch):
				return errors.New("--topic, --wait and --watch are for one migration; give its NAME")
			case asked.Name == "":
				all, err := adminapi.All(a.ctx, a.api, adminapi.ListMigrations, adminapi.Paging{})
				if err != nil {
					return err
				}
				return migrationLayout.print(a, all, "there is no migration")
			case watch && wait > 0:
				return errors.New("--watch never ends, and --wait does; choose one")
			case watch:
				return watchMigration(a, asked)
			}
			return awaitCopy(a, asked, wait)
		},
	}
}

func watchMigration(a *admin, asked adminapi.MigrationPart) error {
	for output := a.command.OutOrStdout(); ; {
		migration, err := adminapi.GetMigration.Call(a.ctx, a.api, asked)
		if err == nil && isTerminal(output) && !a.asJSON() {
			err = writeOutput(output, []byte(clearScreen))
		}
		if err == nil {
			err = printMigration(a, migration)
		}
		if err == nil {
			err = a.pause(watchInterval)
		}
		if a.ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// awaitCopy prints the status: at once if wait is zero.
func awaitCopy(a *admin, asked adminapi.MigrationPart, wait time.Duration) error {
	var migration adminapi.Migration
	bar := a.newProgress("copying", false)
	done, err := a.poll(wait, func() (done bool, err error) {
		migration, err = adminapi.GetMigration.Call(a.ctx, a.api, asked)
		lag := int64(0)
		for _, topic := range migration.Topics {
			lag += topic.Lag
		}
		if wait > 0 {
			bar.update(lag)
		}
		return wait == 0 || caughtUp(migration), err
	})
	if bar.end(); err == nil {
		err = printMigration(a, migration)
	}
	if err == nil && !done {
		return fmt.Errorf("%s has not caught up within %s", asked.Name, wait)
	}
	return err
}

// caughtUp asks nothing of a group that has members, since they keep moving its offsets.
func caughtUp(migration adminapi.Migration) bool {
	return migration.Problem == "" &&
		!slices.ContainsFunc(migration.Topics, func(topic adminapi.MirroredTopic) bool { return topic.Lag > 0 || topic.Problem != "" }) &&
		!slices.ContainsFunc(migration.Groups, func(group adminapi.MovingGroup) bool { return group.Side == "none" && !group.InStep })
}

// poll looks until that is done or fails, or the time is over. It looks at least once.
func (a *admin) poll(limit time.Duration, look func() (done bool, err error)) (done bool, err error) {
	for began := time.Now(); ; {
		if done, err = look(); done || err != nil || time.Since(began) >= limit {
			return done, err
		}
		// A long wait looks less often, since each look asks the source.
		if err := a.pause(min(max(migrationPoll, time.Since(began)/10), watchInterval)); err != nil {
			return false, err
		}
	}
}

func (a *admin) pause(delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-a.ctx.Done():
		return a.ctx.Err()
	}
}
