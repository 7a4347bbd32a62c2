package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
)

const (
	defaultServer  = "127.0.0.1:9880"
	serverVariable = variablePrefix + "SERVER"
	// noScheme starts the URL of a server that was given as HOST:PORT.
	noScheme     = "//"
	startupGrace = 2 * time.Second
)

// server is the flags that name the admin API, and who calls it.
type server struct {
	url         string
	environment []string
	login       loginFlags
}

func (s *server) define(flags *pflag.FlagSet, timeout *time.Duration) {
	under("Reaching the broker", flags, func(flags *pflag.FlagSet) {
		define(flags, &s.url, parseServer, "server,s", "HOST:PORT", "", "the broker's admin API, also as a URL (default $"+serverVariable+", or "+defaultServer+")")
		define(flags, timeout, parseDuration, "timeout", "DURATION", "30s", "give up on a broker that is silent for this long")
	})
	s.login.define(flags)
}

// client has no timeout yet. It may ask for a password on the terminal of asker, unless that is nil.
func (s *server) client(asker *cobra.Command) (api adminapi.Client, chosen bool, err error) {
	if api.URL, chosen, err = s.resolve(); err == nil {
		api.Login, err = s.login.resolve(s.environment, asker)
	}
	// A URL says for itself whether the admin API has TLS.
	if bare, has := strings.CutPrefix(api.URL, noScheme); has && api.Login.TLS != nil {
		api.URL = "https://" + bare
	} else if has {
		api.URL = "http://" + bare
	} else if strings.HasPrefix(api.URL, "https:") && api.Login.TLS == nil {
		api.Login.TLS = new(tls.Config)
	}
	return api, chosen, err
}

// resolve returns the server's URL, and whether the user has chosen it.
func (s *server) resolve() (address string, chosen bool, err error) {
	if s.url != "" {
		return s.url, true, nil
	}
	if text := strings.TrimSpace(lookUpVariable(s.environment, serverVariable)); text != "" {
		if address, err = parseServer(text); err != nil {
			err = fmt.Errorf("%s=%q: %w", serverVariable, text, err)
		}
		return address, true, err
	}
	return noScheme + defaultServer, false, nil
}

func parseServer(text string) (string, error) {
	if !strings.Contains(text, "://") {
		address, err := parseAddress(text)
		return noScheme + address, err
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil || strings.Trim(parsed.Path, "/") != "" {
		return "", errors.New("want HOST:PORT, or a URL such as http://HOST:PORT")
	}
	return parsed.Scheme + "://" + parsed.Host, nil
}

// admin is one run of a command on the admin API.
type admin struct {
	api     adminapi.Client
	output  string
	yes     bool
	command *cobra.Command
	ctx     context.Context
}

// action describes such a command.
type action struct {
	// use names the arguments: each NAME is required, a [NAME] optional, and the last may repeat with "...".
	use, short, long, example string
	aliases                   []string
	// destroys adds --yes.
	destroys bool
	// onlyJSON is for a result that has no form as text.
	onlyJSON bool
	flags    func(*pflag.FlagSet)
	run      func(a *admin, arguments []string) error
}

// newFamily returns a command that only holds actions.
func newFamily(s *server, name, short, example string, actions ...action) *cobra.Command {
	family := &cobra.Command{Use: name, Short: short, Example: example, SuggestionsMinimumDistance: 2}
	// Left to itself, cobra answers a mistyped action with the help and exit status 0.
	family.RunE = func(command *cobra.Command, arguments []string) error {
		if len(arguments) == 0 {
			return command.Help()
		}
		if similar := command.SuggestionsFor(arguments[0]); len(similar) > 0 {
			return fmt.Errorf("unknown command %q; did you mean '%s %s'?", arguments[0], command.CommandPath(), similar[0])
		}
		return fmt.Errorf("unknown command %q (see '%s --help')", arguments[0], command.CommandPath())
	}
	for _, each := range actions {
		family.AddCommand(each.command(s))
	}
	return family
}

// describe returns the command with all but its RunE.
func (c action) describe() *admin {
	a := &admin{command: &cobra.Command{Use: c.use, Short: c.short, Long: c.long, Example: c.example, Aliases: c.aliases, Args: checkArguments}}
	flags := a.command.Flags()
	flags.SortFlags = false
	if c.flags != nil {
		c.flags(flags)
	}
	if c.destroys {
		defineSwitch(flags, &a.yes, "yes,y", false, "do not ask first")
	}
	if c.onlyJSON {
		define(flags, &a.output, oneOf("json"), "output,o", "FORMAT", "json", "always json")
	} else {
		defineOutput(flags, &a.output)
	}
	return a
}

func defineOutput(flags *pflag.FlagSet, output *string) {
	define(flags, output, oneOf("text", "json"), "output,o", "FORMAT", "text", "text or json")
}

// command is that of an action on the admin API.
func (c action) command(s *server) *cobra.Command {
	a := c.describe()
	var timeout time.Duration
	a.command.RunE = func(command *cobra.Command, arguments []string) (err error) {
		if a.api, _, err = s.client(command); err != nil {
			return err
		}
		a.ctx, a.api.Timeout, a.api.Grace = command.Context(), timeout, startupGrace
		return explainAdmin(c.run(a, arguments))
	}
	s.define(a.command.Flags(), &timeout)
	addCompletions(a.command, s)
	return a.command
}

// localCommand is that of an action that needs no running broker.
func (c action) localCommand() *cobra.Command {
	a := c.describe()
	a.command.RunE = func(command *cobra.Command, arguments []string) error {
		a.ctx = command.Context()
		return explainAdmin(c.run(a, arguments))
	}
	return a.command
}

// argumentNames returns the words after a command's name in its usage line.
func argumentNames(command *cobra.Command) []string { return strings.Fields(command.Use)[1:] }

func checkArguments(command *cobra.Command, arguments []string) error {
	names := argumentNames(command)
	for index, argument := range arguments {
		if index >= len(names) && !strings.Contains(command.Use, "...") {
			return noArguments(command, arguments[index:])
		} else if argument == "" {
			return fmt.Errorf("argument %d is empty (see '%s --help')", index+1, command.CommandPath())
		}
	}
	if len(arguments) < len(names) && !strings.HasPrefix(names[len(arguments)], "[") {
		example, _, _ := strings.Cut(strings.TrimSpace(command.Example), "\n")
		return fmt.Errorf("%s is missing, as in: %s", strings.TrimSuffix(names[len(arguments)], "..."), example)
	}
	return nil
}

// hints has the command that follows an error's advice.
var hints = map[string]string{
	adminapi.CodeUnknownTopic:     "twinmq topic list --internal",
	adminapi.CodeUnknownPartition: "twinmq topic describe TOPIC",
	adminapi.CodeUnknownGroup:     "twinmq group list",
	adminapi.CodeUnknownMessage:   "twinmq message search TOPIC",
	adminapi.CodeUnknownMigration: "twinmq migrate status",
	adminapi.CodeUnknownUser:      "twinmq user list",
	adminapi.CodeNotAuthorized:    "twinmq acl allow --help",
	adminapi.CodeGroupActive:      "twinmq group members GROUP",
}

func explainAdmin(err error) error {
	refusal, refused := errors.AsType[*adminapi.Error](err)
	switch {
	case refused && refusal.Code == adminapi.CodeNotAuthenticated:
		return fmt.Errorf("%w (see --user, and $%s)", err, passwordVariable)
	case refused && hints[refusal.Code] != "":
		return fmt.Errorf("%w (see '%s')", err, hints[refusal.Code])
	case explainTLS(err) != "":
		return fmt.Errorf("%w; %s", err, explainTLS(err))
	case errors.Is(err, adminapi.ErrNoServer):
		return fmt.Errorf("%w; start a broker with 'twinmq serve', or give its --http-listen address as --server", err)
	case errors.Is(err, context.Canceled):
		return errors.New(strings.Replace(err.Error(), context.Canceled.Error(), "interrupted", 1))
	}
	return err
}

func isRefusal(err error, code string) bool {
	refusal, refused := errors.AsType[*adminapi.Error](err)
	return refused && refusal.Code == code
}

func (a *admin) asJSON() bool { return a.output == "json" }

// notify writes a line to standard error.
func (a *admin) notify(format string, arguments ...any) {
	a.command.PrintErrln(escapeLine(fmt.Sprintf(format, arguments...)))
}

// done reports a change: as an object with --output json, and otherwise as a notice.
func (a *admin) done(result any, format string, arguments ...any) error {
	if a.asJSON() {
		return a.printJSON(result)
	}
	a.notify(format, arguments...)
	return nil
}

// optional lets a flag's absence be told from its zero.
func optional[T any](parse func(string) (T, error)) func(string) (*T, error) {
	return func(text string) (*T, error) {
		parsed, err := parse(text)
		return &parsed, err
	}
}

func first(arguments []string) string {
	if len(arguments) == 0 {
		return ""
	}
	return arguments[0]
}

// changeEach stops at the first failure. It reports each change that was made, also in that case.
func changeEach[Item any](a *admin, items []Item, change func(Item) (notice string, err error)) (err error) {
	changed := []Item{}
	for _, item := range items {
		var notice string
		if notice, err = change(item); err != nil {
			break
		}
		if changed = append(changed, item); !a.asJSON() {
			a.notify("%s", notice)
		}
	}
	if a.asJSON() {
		return cmp.Or(err, a.printJSON(changed))
	}
	return err
}
