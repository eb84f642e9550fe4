package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/docker/go-units"
)

// The flag values here refuse zero, which a request would take to mean the default.

// sizeValue is a flag's bytes. 512m, 512MB and 512MiB are all powers of two, as in the configuration.
type sizeValue int64

func (v *sizeValue) Set(text string) error {
	bytes, err := units.RAMInBytes(strings.TrimSpace(text))
	if err != nil || bytes <= 0 || bytes > 1<<56 {
		return errors.New("want a size above zero, such as 512MiB or 2g")
	}
	*v = sizeValue(bytes)
	return nil
}

func (v *sizeValue) String() string { return strconv.FormatInt(int64(*v), 10) }
func (*sizeValue) Type() string     { return "SIZE" }

// secondsValue is a flag's length of time: 90s, 1h30m, 7d, or a bare number of seconds.
type secondsValue float64

func (v *secondsValue) Set(text string) error {
	text, scale := strings.ReplaceAll(text, " ", ""), 1.0
	if days, found := strings.CutSuffix(text, "d"); found {
		text, scale = days, 24*60*60
	}
	number, err := strconv.ParseFloat(text, 64)
	if span, spanErr := time.ParseDuration(text); spanErr == nil && scale == 1 {
		number, err = span.Seconds(), nil
	}
	if inRange := number > 0 && number*scale <= 1e9; err != nil || !inRange {
		return errors.New("want a time above zero, such as 30s, 5m, 1h30m or 7d")
	}
	*v = secondsValue(number * scale)
	return nil
}

func (v *secondsValue) String() string { return fmt.Sprint(float64(*v)) }
func (*secondsValue) Type() string     { return "TIME" }

// cpusValue is a flag's number of cores.
type cpusValue float64

func (v *cpusValue) Set(text string) error {
	number, err := strconv.ParseFloat(text, 64)
	if inRange := number > 0 && number <= 1e6; err != nil || !inRange {
		return errors.New("want a number above zero, such as 0.5 or 2")
	}
	*v = cpusValue(number)
	return nil
}

func (v *cpusValue) String() string { return fmt.Sprint(float64(*v)) }
func (*cpusValue) Type() string     { return "N" }

// countValue is a flag's whole number.
type countValue int64

func (v *countValue) Set(text string) error {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number <= 0 {
		return errors.New("want a whole number above zero")
	}
	*v = countValue(number)
	return nil
}

func (v *countValue) String() string { return strconv.FormatInt(int64(*v), 10) }
func (*countValue) Type() string     { return "N" }

// requireUTF8 refuses words that JSON would alter without a word. It quotes none: they may be secret.
func requireUTF8(what string, words ...string) error {
	for _, word := range words {
		if !utf8.ValidString(word) {
			return fmt.Errorf("%s holds bytes that are not UTF-8; pass such data in a file or on standard input", what)
		}
	}
	return nil
}

// parseEnv reads NAME=VALUE, or NAME for this process's own value, which keeps a secret out of `ps`.
func parseEnv(words []string) (map[string]string, error) {
	env := map[string]string{}
	for _, word := range words {
		name, value, found := strings.Cut(word, "=")
		if !found {
			if value, found = os.LookupEnv(name); !found {
				return nil, fmt.Errorf("--env %q is not set here; export it, or give NAME=VALUE", name)
			}
		}
		if err := requireUTF8("--env", name, value); err != nil {
			return nil, err
		}
		env[name] = value
	}
	return env, nil
}

// parseLabels reads KEY=VALUE, or KEY for an empty value.
func parseLabels(words []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		labels[key] = value
	}
	return labels, requireUTF8("--label", words...)
}
