package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/twinmq/twinmq/internal/login"
)

// No password is ever an argument, which other users of the machine could see and shells would keep.

const (
	userVariable          = variablePrefix + "USER"
	passwordVariable      = variablePrefix + "PASSWORD"
	adminPasswordVariable = variablePrefix + "ADMIN_PASSWORD"
	tokenVariable         = variablePrefix + "TOKEN"
)

var errTokenOnRocketMQ = errors.New("the RocketMQ wire takes no token; give --user or --client-cert")

// loginFlags say as whom a command acts.
type loginFlags struct {
	user, passwordFile, tokenFile, mechanism string
	tls                                      clientTLSFlags
}

func (l *loginFlags) defineUser(flags *pflag.FlagSet) {
	define(flags, &l.user, parseText, "user,u", "NAME", "", "act as this user (default $"+userVariable+")")
	define(flags, &l.passwordFile, parseText, "password-file", "FILE", "", "holds that user's password (default $"+passwordVariable+", or ask)")
}

// defineForRocketMQ leaves out the token, which that wire cannot carry.
func (l *loginFlags) defineForRocketMQ(flags *pflag.FlagSet) {
	under("Logging in on the RocketMQ wire", flags, func(flags *pflag.FlagSet) {
		l.defineUser(flags)
		l.tls.define(flags)
	})
}

func (l *loginFlags) define(flags *pflag.FlagSet) {
	under("Logging in", flags, func(flags *pflag.FlagSet) {
		l.defineUser(flags)
		define(flags, &l.tokenFile, parseText, "token-file", "FILE", "", "holds an OAuth token, in place of a user (default $"+tokenVariable+")")
		l.tls.define(flags)
	})
}

func (l *loginFlags) defineMechanism(flags *pflag.FlagSet) {
	define(flags, &l.mechanism, oneOf(login.ScramSHA256, login.ScramSHA512, login.Plain), "sasl-mechanism", "NAME", login.ScramSHA256,
		"on the Kafka wire: scram-sha-256, scram-sha-512 or plain")
}

func lookUpVariable(environment []string, name string) string {
	for _, variable := range environment {
		if text, found := strings.CutPrefix(variable, name+"="); found {
			return text
		}
	}
	return ""
}

// resolve asks on the terminal of asker for a password that nothing else gives, unless asker is nil.
func (l *loginFlags) resolve(environment []string, asker *cobra.Command) (credentials login.Credentials, err error) {
	credentials = login.Credentials{
		User: cmp.Or(l.user, strings.TrimSpace(lookUpVariable(environment, userVariable))), Mechanism: l.mechanism,
		Password: strings.TrimRight(lookUpVariable(environment, passwordVariable), "\r\n"),
	}
	if credentials.TLS, err = l.tls.resolve(environment); err != nil {
		return credentials, err
	}
	if credentials.User == "admin" {
		credentials.Password = cmp.Or(credentials.Password, strings.TrimRight(lookUpVariable(environment, adminPasswordVariable), "\r\n"))
	}
	switch {
	case l.tokenFile != "" && l.user+l.passwordFile != "":
		err = errors.New("give either --token-file or --user")
	case l.tokenFile != "":
		credentials.User, credentials.Password = "", ""
		credentials.Token, err = readSecretFile(l.tokenFile, "token")
		credentials.Token = strings.TrimSpace(credentials.Token)
	case credentials.User == "" && l.passwordFile != "":
		err = errors.New("--password-file needs --user")
	case credentials.User == "":
		credentials.Password, credentials.Token = "", strings.TrimSpace(lookUpVariable(environment, tokenVariable))
	case l.passwordFile != "":
		credentials.Password, err = readPasswordFile(l.passwordFile)
	case credentials.Password != "":
	case asker != nil && canAsk(asker):
		credentials.Password, err = askPassword(asker, "Password of "+credentials.User)
	default:
		err = fmt.Errorf("the user %s needs a password; set %s, or give --password-file", credentials.User, passwordVariable)
	}
	return credentials, err
}

func readPasswordFile(path string) (string, error) { return readSecretFile(path, "password") }

func readSecretFile(path, kind string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	secret, err := readSecret(file, kind)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return secret, nil
}

// readSecret takes the first line, as an editor or echo leaves it.
func readSecret(input io.Reader, kind string) (string, error) {
	lines := bufio.NewScanner(input)
	lines.Scan()
	line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
	switch {
	case lines.Err() != nil:
		return "", fmt.Errorf("cannot read a %s: %w", kind, lines.Err())
	case len(line) == 0:
		return "", fmt.Errorf("want a %s on the first line", kind)
	case !utf8.Valid(line) || bytes.ContainsFunc(line, unicode.IsControl):
		return "", fmt.Errorf("the %s is not plain text in UTF-8", kind)
	}
	return string(line), nil
}

func askPassword(command *cobra.Command, question string) (string, error) {
	terminal := int(command.InOrStdin().(*os.File).Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	command.PrintErr(escapeLine(question), ": ")
	defer command.PrintErrln()
	// A read of standard input cannot be interrupted.
	answers := make(chan []byte, 1)
	go func() {
		answer, _ := term.ReadPassword(terminal)
		answers <- answer
	}()
	select {
	case answer := <-answers:
		if len(answer) == 0 {
			return "", errors.New("no password was given")
		}
		return string(answer), nil
	case <-command.Context().Done():
		return "", errors.Join(errors.New("interrupted"), term.Restore(terminal, before))
	}
}
