package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const variablePrefix = "TWINMQ_"

// settings are what all server commands share: the three sources of their flags, and logging.
type settings struct {
	environment []string
	file        string
	logLevel    string
	logFormat   string
	// unknown names the TWINMQ_ variables that match no flag.
	unknown []string
}

func (s *settings) define(flags *pflag.FlagSet) {
	under("Settings and logs", flags, func(flags *pflag.FlagSet) {
		define(flags, &s.file, parseText, "config", "FILE", "", "a YAML file with any of the other flags")
		define(flags, &s.logLevel, oneOf("debug", "info", "warn", "error"), "log-level", "LEVEL", "info", "debug, info, warn or error")
		define(flags, &s.logFormat, oneOf("text", "json"), "log-format", "FORMAT", "text", "text or json; logs go to standard error")
	})
}

// load gives each flag that was not typed its value from the environment or else the file.
func (s *settings) load(command *cobra.Command) (*slog.Logger, error) {
	unknown, err := applyEnvironment(command.Flags(), s.environment)
	if err != nil {
		return nil, err
	}
	if s.file != "" {
		content, err := os.ReadFile(s.file)
		if err != nil {
			return nil, fmt.Errorf("config: %w", err)
		}
		if err := applyYAML(command.Flags(), content); err != nil {
			return nil, fmt.Errorf("%s: %w", s.file, err)
		}
	}

	var level slog.Level
	if err := level.UnmarshalText([]byte(s.logLevel)); err != nil {
		return nil, err
	}
	options := &slog.HandlerOptions{Level: level}
	logger := slog.New(slog.NewTextHandler(command.ErrOrStderr(), options))
	if s.logFormat == "json" {
		logger = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), options))
	}
	s.unknown = unknown
	return logger, nil
}

// warn reports the variables that name no flag. Kubernetes injects some, so they are no error.
func (s *settings) warn(logger *slog.Logger) {
	if len(s.unknown) > 0 {
		logger.Warn("ignoring unknown variables", "names", strings.Join(s.unknown, ","))
	}
}

func lookUpSetting(flags *pflag.FlagSet, name string) *pflag.Flag {
	if name == "help" {
		return nil
	}
	return flags.Lookup(name)
}

// clientVariables are for the commands that call a broker, and no setting of one.
var clientVariables = []string{
	serverVariable, userVariable, passwordVariable, tokenVariable, authorityVariable, certificateVariable, keyVariable,
	sourcePasswordVariable, newPasswordVariable,
}

// applyEnvironment treats an empty variable as unset, and returns the names of unknown ones.
func applyEnvironment(flags *pflag.FlagSet, environment []string) (unknown []string, err error) {
	for _, variable := range environment {
		name, text, _ := strings.Cut(variable, "=")
		setting, ours := strings.CutPrefix(name, variablePrefix)
		if !ours || slices.Contains(clientVariables, name) {
			continue
		}
		flag := lookUpSetting(flags, strings.ToLower(strings.ReplaceAll(setting, "_", "-")))
		text = strings.TrimSpace(text)
		switch {
		case flag == nil:
			unknown = append(unknown, name)
		case !flag.Changed && text != "":
			if err := flag.Value.Set(text); err != nil {
				return nil, fmt.Errorf("%s=%q: %w", name, text, err)
			}
			flag.Changed = true
		}
	}
	return unknown, nil
}

func applyYAML(flags *pflag.FlagSet, content []byte) error {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	lines := map[string]int{}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		top := document.Content[0]
		if isNull(top) {
			continue
		}
		if top.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: want settings such as 'log-level: info', one to a line", top.Line)
		}
		for index := 0; index < len(top.Content); index += 2 {
			key, node := top.Content[index], top.Content[index+1]
			if earlier, repeated := lines[key.Value]; repeated {
				return fmt.Errorf("line %d: %s is already set on line %d", key.Line, key.Value, earlier)
			}
			lines[key.Value] = key.Line
			if err := applyKey(flags, key.Value, node); err != nil {
				return fmt.Errorf("line %d: %w", key.Line, err)
			}
		}
	}
}

func applyKey(flags *pflag.FlagSet, key string, node *yaml.Node) error {
	flag := lookUpSetting(flags, key)
	switch {
	case key == "config":
		return errors.New("config cannot name another file")
	case flag == nil:
		return fmt.Errorf("unknown key %q%s", key, suggestKey(flags, key))
	}
	items := []*yaml.Node{resolveAlias(node)}
	if _, repeats := flag.Value.(repeatable); repeats && items[0].Kind == yaml.SequenceNode {
		items = items[0].Content
	}
	for _, item := range items {
		switch item = resolveAlias(item); {
		case item.Kind != yaml.ScalarNode:
			return fmt.Errorf("%s takes a single value; quote one that begins with [ or {", key)
		case isNull(item):
			return fmt.Errorf("%s has no value", key)
		case !flag.Changed:
			if err := flag.Value.Set(strings.TrimSpace(item.Value)); err != nil {
				return fmt.Errorf("%s %q: %w", key, item.Value, err)
			}
		}
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// suggestKey recognises a key that is written in another case or with other separators.
func suggestKey(flags *pflag.FlagSet, key string) string {
	letters := strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
	suggestion := "; the keys are the flags' names"
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != key && strings.EqualFold(letters.Replace(flag.Name), letters.Replace(key)) {
			suggestion = "; write " + flag.Name
		}
	})
	return suggestion
}
