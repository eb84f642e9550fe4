package kinds

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// The rules that an argument can be held to.
const (
	RuleName    = "name"
	RuleNames   = "names"
	RuleRoot    = "root"
	RulePath    = "path"
	RuleInt     = "int"
	RuleFlag    = "flag" // an option with no value
	RuleChoice  = "choice"
	RulePattern = "pattern"
)

const argumentNameRule = "1 to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit"

var (
	argumentNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	optionPattern       = regexp.MustCompile(`^--?[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
)

// ValidOption says whether name can be an option, such as --out or -o.
func ValidOption(name string) bool { return optionPattern.MatchString(name) }

// Arguments says which arguments a job may have. The zero Arguments allows none.
type Arguments struct {
	Options     map[string]ArgumentRule
	Positionals []ArgumentRule
	// UndeclaredArePaths holds all else to the path rule, instead of refusing it.
	UndeclaredArePaths bool
}

// ArgumentRule is what one value is held to. The zero ArgumentRule refuses all.
type ArgumentRule struct {
	api.ArgumentRule
	whole *regexp.Regexp
}

// PatternRule accepts the values that match a regular expression from end to end.
func PatternRule(pattern string) (ArgumentRule, error) {
	rule := ArgumentRule{ArgumentRule: api.ArgumentRule{Rule: RulePattern, Pattern: pattern}}
	// Alone first, or a stray parenthesis could escape the anchors.
	_, err := regexp.Compile(pattern)
	if err == nil {
		rule.whole, err = regexp.Compile(`^(?:` + pattern + `)$`)
	}
	return rule, err
}

// check never quotes the value. Of a path it judges only the text: links are for [Invocation.CheckFiles].
func (r ArgumentRule) check(value string) error {
	must := func(met bool, format string, args ...any) error {
		if met {
			return nil
		}
		return fmt.Errorf("must be "+format, args...)
	}
	switch r.Rule {
	case RuleName:
		return must(argumentNamePattern.MatchString(value), "a name: %s", argumentNameRule)
	case RuleNames:
		bad := slices.ContainsFunc(strings.Split(value, ","), func(name string) bool { return !argumentNamePattern.MatchString(name) })
		return must(!bad, "names with commas between, each %s", argumentNameRule)
	case RuleRoot:
		return must(slices.Contains([]string{api.ProjectDir, api.ProjectDir + "/", ".", "./"}, value), "the project itself, which is %s", api.ProjectDir)
	case RulePath:
		return checkProjectPath(value)
	case RuleInt:
		_, err := strconv.ParseInt(value, 10, 64)
		return must(err == nil, "a whole number")
	case RuleChoice:
		return must(slices.Contains(r.Choices, value), "one of: %s", strings.Join(r.Choices, ", "))
	case RulePattern:
		return must(r.whole.MatchString(value), "a match for %s", r.Pattern)
	}
	return errors.New("takes no value")
}

func checkProjectPath(value string) error {
	switch {
	case value == "" || len(value) > policy.MaxPathBytes || strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Errorf("must be a path of 1 to %d bytes, with no control character", policy.MaxPathBytes)
	case strings.ContainsAny(value[:1], "~@-"): // a home, a file of more arguments, an option
		return errors.New("must be a path inside the project; put ./ before a name that starts with ~, @ or -")
	// After a link, the kernel and a program that tidies its paths disagree on what .. means.
	case slices.Contains(strings.Split(value, "/"), ".."), !policy.Within(api.ProjectDir, path.Clean(policy.Absolute(api.ProjectDir, value))):
		return fmt.Errorf("must be a path inside the project: with no .. in it, and relative or under %s", api.ProjectDir)
	}
	return nil
}

func (a Arguments) describe() api.Arguments {
	described := api.Arguments{Options: map[string]api.ArgumentRule{}, Positionals: []api.ArgumentRule{}, Undeclared: "refuse"}
	for name, rule := range a.Options {
		described.Options[name] = rule.ArgumentRule
	}
	for _, rule := range a.Positionals {
		described.Positionals = append(described.Positionals, rule.ArgumentRule)
	}
	if a.UndeclaredArePaths {
		described.Undeclared = RulePath
	}
	return described
}
