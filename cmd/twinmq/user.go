package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/twinmq/twinmq/internal/adminapi"
)

const (
	newPasswordVariable = variablePrefix + "NEW_PASSWORD"
	newPasswordHelp     = "The password is $" + newPasswordVariable + ", or is asked for on a terminal, or is the first line of\nstandard input."
)

func newUserCommand(s *server) *cobra.Command {
	return newFamily(s, "user", "List, create, change and delete users", `  twinmq user create checkout
  twinmq user list`, userList(), userCreate(s), userPassword(s), userAlter(), userDelete())
}

var userLayout = layout[adminapi.User]{"USER KIND STATE LOGINS", func(user adminapi.User) []any {
	kind, state := "normal", "enabled"
	if user.Super {
		kind = "super"
	}
	if user.Disabled {
		state = "disabled"
	}
	return []any{user.Name, kind, state, user.Logins}
}}

func userList() action {
	return action{
		use: "list", aliases: []string{"ls"}, short: "List users, and how each can log in",
		example: `  twinmq user list --output json`,
		run: func(a *admin, _ []string) error {
			users, err := adminapi.All(a.ctx, a.api, adminapi.ListUsers, adminapi.Paging{})
			if err != nil {
				return err
			}
			return userLayout.print(a, users, "no users found; 'twinmq user create' makes one")
		},
	}
}

func newPassword(command *cobra.Command, environment []string, user string) (string, error) {
	if password := strings.TrimRight(lookUpVariable(environment, newPasswordVariable), "\r\n"); password != "" {
		return password, nil
	}
	if !isTerminal(command.InOrStdin()) {
		password, err := readSecret(command.InOrStdin(), "password")
		if err != nil {
			return "", fmt.Errorf("%s is not set, and on standard input: %w", newPasswordVariable, err)
		}
		return password, nil
	}
	password, err := askPassword(command, "New password of "+user)
	if err != nil {
		return "", err
	}
	again, err := askPassword(command, "Again")
	if err == nil && again != password {
		err = errors.New("the two differ; nothing was changed")
	}
	return password, err
}

func userCreate(s *server) action {
	var user adminapi.NewUser
	var noPassword bool
	return action{
		use: "create NAME", short: "Create a user, which has no rights until a rule gives it some",
		long: "Create a user. Its name and password are also RocketMQ's access key and secret key.\n" + newPasswordHelp,
		example: `  twinmq user create checkout
  twinmq user create operator --super < password.txt`,
		flags: func(flags *pflag.FlagSet) {
			defineSwitch(flags, &user.Super, "super", false, "give it every right, whatever the rules say")
			defineSwitch(flags, &noPassword, "no-password", false, "it logs in only with a certificate or a token")
		},
		run: func(a *admin, arguments []string) (err error) {
			if user.Name = arguments[0]; !noPassword {
				if user.Password, err = newPassword(a.command, s.environment, user.Name); err != nil {
					return err
				}
			}
			if _, err := adminapi.CreateUser.Call(a.ctx, a.api, user); err != nil {
				return err
			}
			return a.done(changedUser{user.Name}, "created user %s", user.Name)
		},
	}
}

type changedUser struct {
	Name string `json:"name"`
}

func changeUser(a *admin, name string, change adminapi.UserChange) error {
	change.User = name
	if _, err := adminapi.AlterUser.Call(a.ctx, a.api, change); err != nil {
		return err
	}
	return a.done(changedUser{name}, "changed user %s", name)
}

func userPassword(s *server) action {
	return action{
		use: "password NAME", short: "Give a user a new password",
		long:    "Give a user a new password. Clients that use the old one are refused from then on.\n" + newPasswordHelp,
		example: `  twinmq user password checkout`,
		run: func(a *admin, arguments []string) error {
			password, err := newPassword(a.command, s.environment, arguments[0])
			if err != nil {
				return err
			}
			return changeUser(a, arguments[0], adminapi.UserChange{Password: &password})
		},
	}
}

func userAlter() action {
	var super, disabled bool
	return action{
		use: "alter NAME", short: "Disable or enable a user, or change whether it has every right",
		example: `  twinmq user alter checkout --disabled
  twinmq user alter operator --super=false`,
		flags: func(flags *pflag.FlagSet) {
			defineSwitch(flags, &super, "super", false, "give it every right; --super=false takes that back")
			defineSwitch(flags, &disabled, "disabled", false, "keep it from logging in; --disabled=false lets it again")
		},
		run: func(a *admin, arguments []string) error {
			var change adminapi.UserChange
			if a.command.Flags().Changed("super") {
				change.Super = &super
			}
			if a.command.Flags().Changed("disabled") {
				change.Disabled = &disabled
			}
			if change == (adminapi.UserChange{}) {
				return errors.New("give --super or --disabled; 'twinmq user password' changes a password")
			}
			return changeUser(a, arguments[0], change)
		},
	}
}

func userDelete() action {
	return action{
		use: "delete NAME...", aliases: []string{"rm"}, short: "Delete users, and the rules that name them", destroys: true,
		example: `  twinmq user delete checkout`,
		run: func(a *admin, names []string) error {
			if err := a.confirm("delete %s, with all rules that name them", strings.Join(names, ", ")); err != nil {
				return err
			}
			var users []changedUser
			for _, name := range names {
				users = append(users, changedUser{name})
			}
			return changeEach(a, users, func(user changedUser) (string, error) {
				_, err := adminapi.DeleteUser.Call(a.ctx, a.api, adminapi.UserName{User: user.Name})
				return "deleted user " + user.Name, err
			})
		},
	}
}
