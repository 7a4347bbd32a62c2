package main

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// value is a flag whose parser says what it wants, which pflag's own do not.
type value[T any] struct {
	target *T
	parse  func(string) (T, error)
	kind   string
	text   string
}

// define adds a flag. A default that is not empty is stored in target.
func define[T any](flags *pflag.FlagSet, target *T, parse func(string) (T, error), name, kind, fallback, usage string) *pflag.Flag {
	flag := &value[T]{target: target, parse: parse, kind: kind}
	if fallback != "" {
		if err := flag.Set(fallback); err != nil {
			panic(fmt.Sprintf("the default of --%s: %v", name, err))
		}
	}
	name, shorthand, _ := strings.Cut(name, ",")
	return flags.VarPF(flag, name, shorthand, usage)
}

func defineSwitch(flags *pflag.FlagSet, target *bool, name string, fallback bool, usage string) {
	flag := define(flags, target, parseSwitch, name, "bool", strconv.FormatBool(fallback), usage)
	flag.NoOptDefVal = "true"
	if !fallback {
		flag.DefValue = "" // or the help would print "(default false)"
		flag.Value.(*value[bool]).text = ""
	}
}

func (v *value[T]) Type() string   { return v.kind }
func (v *value[T]) String() string { return v.text }

func (v *value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.target, v.text = parsed, text
	}
	return err
}

// repeatable marks a flag whose Set adds to its value, and which so takes a list in the YAML file.
type repeatable interface{ repeats() }

// list is a flag that can repeat, and whose items can also be joined by commas or, as RocketMQ
// joins its name servers, by semicolons.
type list struct {
	target *[]string
	kind   string
}

func (l *list) repeats()       {}
func (l *list) Type() string   { return l.kind }
func (l *list) String() string { return strings.Join(*l.target, ",") }

func (l *list) Set(text string) error {
	items := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",; \t\r\n", r) })
	if len(items) == 0 {
		return errEmpty
	}
	*l.target = append(*l.target, items...)
	return nil
}

// durationList is a list of durations.
type durationList struct{ target *[]time.Duration }

func (l *durationList) repeats()       {}
func (l *durationList) Type() string   { return "DURATIONS" }
func (l *durationList) String() string { return strings.Trim(fmt.Sprint(*l.target), "[]") }

func (l *durationList) Set(text string) error {
	var items []string
	if err := (&list{target: &items}).Set(text); err != nil {
		return err
	}
	for _, item := range items {
		duration, err := parseDuration(item)
		if err != nil {
			return fmt.Errorf("at %q: %w", item, err)
		}
		*l.target = append(*l.target, duration)
	}
	return nil
}

var errEmpty = errors.New("the value is empty")

func parseText(text string) (string, error) {
	if text == "" {
		return "", errEmpty
	}
	return text, nil
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		wanted := string(choices[0])
		if len(choices) == 1 {
			return "", errors.New("want " + wanted)
		}
		for _, choice := range choices[1 : len(choices)-1] {
			wanted += ", " + string(choice)
		}
		return "", fmt.Errorf("want %s or %s", wanted, choices[len(choices)-1])
	}
}

func atLeast[T int | int32](least T) func(string) (T, error) {
	return func(text string) (T, error) {
		number, err := strconv.ParseInt(text, 10, 32)
		if err != nil || T(number) < least {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, math.MaxInt32)
		}
		return T(number), nil
	}
}

var (
	sizeForm = regexp.MustCompile(`^([0-9]{1,19}(?:\.[0-9]{1,9})?) ?([a-z]*)$`)
	// A bare K, M or G is left out: it is 1,000 to Kubernetes and 1,024 to the JVM.
	sizeUnits = map[string]int64{
		"": 1, "b": 1,
		"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30,
		"kb": 1e3, "mb": 1e6, "gb": 1e9,
	}
)

// parseSize reads a positive number of bytes.
func parseSize(text string) (int64, error) {
	if parts := sizeForm.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		size, _ := new(big.Rat).SetString(parts[1])
		size.Mul(size, big.NewRat(sizeUnits[parts[2]], 1))
		if size.Sign() > 0 && size.IsInt() && size.Num().IsInt64() {
			return size.Num().Int64(), nil
		}
	}
	return 0, errors.New("want a size such as 64KiB, 256MiB or 1GiB")
}

var percentForm = regexp.MustCompile(`^([1-9][0-9]?) ?%$`)

// parsePercentOrOff insists on the sign: 1 or 0.75 could be meant as a share or as a switch.
func parsePercentOrOff(text string) (int, error) {
	if parts := percentForm.FindStringSubmatch(text); parts != nil {
		return strconv.Atoi(parts[1])
	}
	if strings.EqualFold(text, "off") {
		return 0, nil
	}
	return 0, errors.New("want off, or a whole percentage from 1% to 99% with its sign, such as 75%")
}

var leadingDays = regexp.MustCompile(`^([0-9]{1,5})d(.*)$`)

// parseDuration reads a positive duration in Go's notation, which may begin with whole days.
func parseDuration(text string) (time.Duration, error) {
	// M stays as it is, and is refused: read as minutes, six months would expire a broker's data.
	text = strings.NewReplacer("D", "d", "H", "h").Replace(text)
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		text = strconv.Itoa(days*24) + "h" + parts[2]
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, errors.New("want a positive duration with its unit, such as 30s, 12h or 7d")
	}
	return duration, nil
}

func parseRetention(text string) (time.Duration, error) {
	if strings.EqualFold(text, "forever") {
		return -1, nil
	}
	duration, err := parseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or forever", err)
	}
	return duration, nil
}
