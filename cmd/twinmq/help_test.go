package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var (
	shellWord = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
	// invocation finds each twinmq of a pipeline, up to a pipe, a redirection or a comment.
	invocation = regexp.MustCompile(`(?m)(?:^ *|\| |=\S+ )twinmq ((?:'[^']*'|"[^"]*"|[^|<>#\n])*)`)
)

// checkExamples parses each command line in a text, and returns the commands that they run.
func checkExamples(t *testing.T, text string) (paths []string) {
	t.Helper()
	for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
		words := shellWord.FindAllString(match[1], -1)
		for index, word := range words {
			if strings.ContainsAny(word[:1], `'"`) {
				words[index] = word[1 : len(word)-1]
			}
		}
		command, rest, err := newRootCommand(nil).Find(words)
		if err == nil {
			err = command.ParseFlags(rest)
		}
		if err == nil {
			err = command.ValidateArgs(command.Flags().Args())
		}
		if err != nil || command.HasSubCommands() {
			t.Errorf("the example %q does not run: %v", match[0], err)
		}
		paths = append(paths, command.CommandPath())
	}
	return paths
}

func TestEveryHelpHasExamplesThatParse(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		path := command.CommandPath()
		help := run(t, "", append(strings.Fields(path)[1:], "--help")...).succeeds(t)
		shown := strings.Join(checkExamples(t, command.Example), "\n")
		if !strings.Contains(help, "Examples:\n") || !strings.Contains(shown, path) {
			t.Errorf("the help of %q has no example of it:\n%s", path, help)
		}
		for line := range strings.Lines(help) {
			if len(line) > helpWidth+1 && !strings.Contains(path, "completion") {
				t.Errorf("the help of %q has a line that is too wide: %s", path, line)
			}
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand(nil))
}

func TestTheManualsExamplesParse(t *testing.T) {
	for _, name := range []string{"cli.md", "configuration.md", "config-import.md", "metrics.md", "tracing.md"} {
		page, err := os.ReadFile("../../docs/" + name)
		if err != nil || len(checkExamples(t, string(page))) == 0 {
			t.Errorf("found no examples in %s: %v", name, err)
		}
	}
}

func TestAMistypedActionFails(t *testing.T) {
	run(t, "", "topic", "lst").fails(t, "did you mean 'twinmq topic list'")
	run(t, "", "dlq", "purge", "ship").fails(t, `unknown command "purge"`)
	run(t, "", "half", "commit", "payments").fails(t, "ID is missing, as in: twinmq half commit payments p-3")
	run(t, "", "group", "lag", "a", "b").fails(t, `unexpected argument "b"`)
	run(t, "", "dlq", "list", "").fails(t, "argument 1 is empty")
	run(t, "", "topic", "list", "--server", "ftp://mq").fails(t, "want HOST:PORT")
}

func TestAFlagThatCouldDoNothingIsRefused(t *testing.T) {
	run(t, "", "bench", "rocketmq", "--token-file", "token").fails(t, "unknown flag: --token-file")
	run(t, "", "dlq", "export", "ship", "--output", "text").fails(t, "want json")
}
