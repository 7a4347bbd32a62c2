package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/sdk/kafkaheader"
)

func newDLQCommand(s *server) *cobra.Command {
	return newFamily(s, "dlq", "List, redrive and export dead letters", `  twinmq dlq list
  twinmq dlq list shipping
  twinmq dlq redrive shipping`, dlqList(), dlqRedrive(), dlqExport())
}

// letterFlags are what the three actions share.
type letterFlags struct {
	query adminapi.DeadLetterQuery
	limit int
}

func (l *letterFlags) definer(limit string) func(*pflag.FlagSet) {
	return func(flags *pflag.FlagSet) {
		defineSelection(flags, &l.query.Selection)
		defineLimit(flags, &l.limit, limit)
	}
}

var letterCountLayout = layout[adminapi.DeadLetters]{"GROUP WAITING REDRIVEN TOPIC", func(count adminapi.DeadLetters) []any {
	return []any{count.Group, count.Waiting, count.Redriven, count.Topic}
}}

var letterLayout = layout[adminapi.Message]{"PARTITION OFFSET DIED ORIGIN FAILURES KEY TAG VALUE", func(letter adminapi.Message) []any {
	added := map[string]string{}
	for _, header := range letter.Headers {
		added[string(header.Name)] = string(header.Value)
	}
	return []any{
		letter.Partition, letter.Offset, letter.StoredAt, added[kafkaheader.NameOriginTopic], added[kafkaheader.NameReconsumeTimes],
		preview(letter.Key, keyPreview), letter.Tag, preview(letter.Value, keyPreview),
	}
}}

func dlqList() action {
	var l letterFlags
	return action{
		use: "list [GROUP]", aliases: []string{"ls"}, short: "Count each group's dead letters, or list one group's",
		long: "Count each group's dead letters, or list those of GROUP that await a redrive.\n\n" + timeHelp + " ago.",
		example: `  twinmq dlq list
  twinmq dlq list shipping --since 1d`,
		flags: l.definer("100"),
		run: func(a *admin, arguments []string) error {
			if l.query.Group = first(arguments); l.query.Group != "" {
				warnOfBareText(a, l.query.Selection)
				return printListing(a, adminapi.ListDeadLetters, l.query, l.limit, letterLayout, "no dead letters found")
			}
			if l.query.Selection != (adminapi.Selection{}) || a.command.Flags().Changed("limit") {
				return errors.New("conditions and --limit pick among one group's dead letters; name the GROUP")
			}
			counts, err := adminapi.All(a.ctx, a.api, adminapi.CountDeadLetters, adminapi.GroupQuery{})
			if err != nil {
				return err
			}
			return letterCountLayout.print(a, counts, "no group has had a dead letter")
		},
	}
}

func dlqExport() action {
	var l letterFlags
	return action{
		use: "export GROUP", short: "Write a group's dead letters as JSON lines", onlyJSON: true,
		long: `Write the dead letters that await a redrive to standard output, as the JSON lines that
'twinmq produce --input json' reads. They stay where they are.

` + timeHelp + " ago.",
		example: `  twinmq dlq export shipping > letters.jsonl
  twinmq dlq export shipping --tag Paid | twinmq produce orders.review --input json`,
		flags: l.definer("all"),
		run: func(a *admin, arguments []string) error {
			l.query.Group = arguments[0]
			warnOfBareText(a, l.query.Selection)
			count, bar := 0, a.newProgress("exporting", true)
			_, err := adminapi.Pages(a.ctx, a.api, adminapi.ListDeadLetters, l.query, l.limit, func(page adminapi.Page[adminapi.Message]) error {
				count += len(page.Items)
				bar.update(page.Remaining)
				return writeJSONLines(a.command.OutOrStdout(), page.Items)
			})
			if bar.end(); err == nil {
				a.notify("exported %s", counted(count, "dead letter"))
			}
			return err
		},
	}
}

const noneToRedrive = "no dead letters found to redrive"

type redrivenLetters struct {
	Group    string `json:"group"`
	Redriven int    `json:"redriven"`
}

func dlqRedrive() action {
	var l letterFlags
	return action{
		use: "redrive GROUP", short: "Send a group's dead letters back to that group", destroys: true,
		long: `Send dead letters back to their group, and to no other, with all their retries. They
arrive in its retry topic, which Kafka consumers must subscribe to. Each is sent
once, so it is safe to run this again after an interruption. 'twinmq dlq list' with
the same flags shows what would be sent.

` + timeHelp + " ago.",
		example: `  twinmq dlq redrive shipping
  twinmq dlq redrive shipping --key o-1 --yes
  twinmq dlq redrive shipping --since 2h --limit 10`,
		flags: l.definer("all"),
		run: func(a *admin, arguments []string) error {
			l.query.Group = arguments[0]
			warnOfBareText(a, l.query.Selection)
			result := redrivenLetters{Group: l.query.Group}
			if some, err := l.confirmRedrive(a); err != nil {
				return err
			} else if !some {
				return a.done(result, noneToRedrive)
			}
			count, bar := 0, a.newProgress("redriving", false)
			_, err := adminapi.Pages(a.ctx, a.api, adminapi.Redrive, l.query, l.limit, func(page adminapi.Page[adminapi.Place]) error {
				count += len(page.Items)
				bar.update(page.Remaining)
				return nil
			})
			if bar.end(); err != nil && count > 0 {
				return fmt.Errorf("%w (at least %d redriven; a second run sends only the rest)", err, count)
			} else if err != nil {
				return err
			}
			if result.Redriven = count; count == 0 {
				return a.done(result, noneToRedrive)
			}
			return a.done(result, "redrove %s to .RETRY.%s", counted(count, "dead letter"), strings.ReplaceAll(l.query.Group, "%", "."))
		},
	}
}

// confirmRedrive lowers the limit to the number that it asks about, since more may die before the answer.
func (l *letterFlags) confirmRedrive(a *admin) (some bool, err error) {
	if a.yes {
		return true, nil
	}
	name := strings.ReplaceAll(l.query.Group, "%", ".")
	counts, err := adminapi.All(a.ctx, a.api, adminapi.CountDeadLetters, adminapi.GroupQuery{Prefix: name})
	if err != nil {
		return false, err
	}
	at := slices.IndexFunc(counts, func(count adminapi.DeadLetters) bool { return count.Group == name })
	if at < 0 || counts[at].Waiting == 0 {
		_, err = adminapi.ListDeadLetters.Call(a.ctx, a.api, l.query) // which refuses a mistyped group or filter
		return false, err
	}
	if waiting := int(counts[at].Waiting); l.limit == 0 || waiting < l.limit {
		l.limit = waiting
	}
	if l.query.Selection != (adminapi.Selection{}) {
		return true, a.confirm("redeliver the dead letters that match, at most %d, to group %s", l.limit, name)
	}
	return true, a.confirm("redeliver %s to group %s", counted(l.limit, "dead letter"), name)
}
