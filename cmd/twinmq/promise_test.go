package main

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
	"github.com/twinmq/twinmq/internal/broker/offline"
	"github.com/twinmq/twinmq/internal/configimport"
	"github.com/twinmq/twinmq/internal/migrate"
	"github.com/twinmq/twinmq/internal/surfacetest"
	"github.com/twinmq/twinmq/internal/telemetry"
	"github.com/twinmq/twinmq/internal/version"
)

// statedDefault finds the values of a default that is applied later than the flag is read.
var statedDefault = regexp.MustCompile(`\(default ('[^']*'|[^ ,)]+)((?:, or [0-9.][^ )]*)?(?: for [^)]*)?)`)

// repeats is also true of pflag's own lists.
func repeats(flag *pflag.Flag) bool {
	_, ours := flag.Value.(repeatable)
	_, theirs := flag.Value.(pflag.SliceValue)
	return ours || theirs
}

// describeFlag returns the name of a flag's value, its default unless only its usage has one, and its usage.
func describeFlag(flag *pflag.Flag) (kind, fallback, usage string) {
	kind, usage = pflag.UnquoteUsage(flag)
	if flag.DefValue != "[]" && flag.DefValue != "false" {
		fallback = flag.DefValue
	}
	return kind, fallback, usage
}

func TestPromisedCommands(t *testing.T) {
	var items []string
	add := func(words ...any) { items = append(items, fmt.Sprintln(words...)) }
	for _, command := range leaves(newRootCommand(nil)) {
		path := command.CommandPath()
		add(path+":", "takes", cmp.Or(strings.Join(argumentNames(command), " "), "no arguments"))
		for _, alias := range command.Aliases {
			add(path+":", "alias", alias)
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			kind, fallback, usage := describeFlag(flag)
			if stated := statedDefault.FindStringSubmatch(usage); stated != nil {
				fallback = stated[1] + stated[2]
			}
			if fallback != "" {
				fallback = "default " + fallback
			}
			name := "--" + flag.Name
			if add(path+":", name, cmp.Or(kind, "switch"), fallback); repeats(flag) {
				add(path+":", name, "repeats")
			}
			if flag.Shorthand != "" {
				add(path+":", name, "is -"+flag.Shorthand)
			}
		})
	}
	surfacetest.Promise(t, "commands.txt", items)
}

func TestPromisedVariables(t *testing.T) {
	items := append([]string{adminPasswordVariable, dataDirVariable, telemetry.HeadersVariable}, clientVariables...)
	for _, command := range []*cobra.Command{newServeCommand(nil), newNamesrvCommand(nil), newProxyCommand(nil)} {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			name := variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
			if unknown, err := applyEnvironment(command.Flags(), []string{name + "="}); err != nil || len(unknown) > 0 {
				t.Errorf("%s does not know %s: %v", command.Name(), name, err)
			}
			items = append(items, name+" is "+command.Name()+" --"+flag.Name)
		})
	}
	surfacetest.Promise(t, "variables.txt", items)
}

// Other commands print the admin API's replies.
func TestPromisedOutput(t *testing.T) {
	var items []string
	for command, printed := range map[string]any{
		"acl import": importedUser{}, "config import, loading": configimport.Outcome{}, "config import, translating": configimport.Translation{},
		"consume": jsonMessage{}, "group standbys": standby{}, "migrate assess": migrate.Assessment{}, "produce": jsonPosition{},
		"store verify": offline.Report{}, "version": version.Current(), "store repair": offline.Report{},
		"backup": savedBackup{}, "restore": restoredDirectory{}, "dlq redrive": redrivenLetters{}, "topic describe": describedTopic{},
		"user create": changedUser{}, "user alter": changedUser{}, "user password": changedUser{}, "user delete": changedUser{},
		"timer cancel": adminapi.TimerName{}, "half commit": adminapi.HalfName{}, "half rollback": adminapi.HalfName{},
		"cluster remove": adminapi.NodeName{}, "cluster transfer": adminapi.NodeName{}, "quota set": adminapi.Quota{},
	} {
		for _, field := range surfacetest.Fields(reflect.TypeOf(printed)) {
			items = append(items, fmt.Sprint("twinmq ", command, ": ", field))
		}
	}
	surfacetest.Promise(t, "output.txt", items)
}

func TestPromisedReadyLine(t *testing.T) {
	var items []string
	for _, arguments := range [][]string{
		serveOnFreePorts(t.TempDir(), "--peer-listen", "0"),
		{"namesrv", "--data-dir", t.TempDir(), "--namesrv-listen", "0", "--http-listen", "0"},
	} {
		started := startNode(t, nil, arguments...)
		for key := range started.ready {
			items = append(items, "twinmq "+arguments[0]+": msg=ready has "+key)
		}
		if arguments[0] == "serve" {
			proxy := startNode(t, nil, "proxy", "--broker", started.addr("grpc"), "--grpc-listen", "0", "--http-listen", "0")
			for key := range proxy.ready {
				items = append(items, "twinmq proxy: msg=ready has "+key)
			}
			proxy.stop(t, syscall.SIGTERM)
		}
		started.stop(t, syscall.SIGTERM)
	}
	surfacetest.Promise(t, "ready.txt", items)
}
