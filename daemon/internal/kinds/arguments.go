package kinds

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

var moduleParts = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)

// Invocation is a job's command, with arguments whose text has passed the kind's rules.
type Invocation struct {
	Argv []string

	project               *Project
	paths                 []argument
	moduleDir, moduleFile string
}

// argument is one value, and where it stands in args.
type argument struct {
	index    int
	option   string // empty for a positional
	declared bool
	value    string
}

// refuse never quotes the value.
func (a argument) refuse(fault error) error {
	where := fmt.Sprintf("args[%d]", a.index)
	if a.option != "" {
		where = a.option + " (" + where + ")"
	}
	return api.Errorf(api.CodeInvalidRequest, "%s: %v", where, fault)
}

// Invoke holds a module and arguments to the kind's rules. What depends on files is left to CheckFiles.
func (k *Kind) Invoke(module string, args []string) (*Invocation, error) {
	invocation := &Invocation{project: k.Project}
	rules := k.Arguments
	if modules := k.Modules; modules != nil {
		rest, under := strings.CutPrefix(module, modules.Package+".")
		if !under || !moduleParts.MatchString(rest) || strings.Contains("."+rest, ".__") {
			return nil, api.Errorf(api.CodeInvalidRequest, "module: must name a module under %s.*, and not one such as __init__", modules.Package)
		}
		invocation.moduleDir = modules.Dir
		invocation.moduleFile = path.Join(modules.Dir, strings.ReplaceAll(rest, ".", "/")+".py")
		if own, found := modules.Rules[module]; found {
			rules = own
		}
	} else if module != "" {
		return nil, api.Errorf(api.CodeInvalidRequest, "module: the kind %q takes none", k.Name)
	}
	err := rules.each(args, func(given argument, rule ArgumentRule) error {
		if k.Project == nil && (rule.Rule == RulePath || rule.Rule == RuleRoot) {
			return errors.New("would be a path, and this kind has no project")
		}
		if rule.Rule == RulePath {
			invocation.paths = append(invocation.paths, given)
		}
		return rule.check(given.value)
	})
	if err != nil {
		return nil, err
	}
	fill := strings.NewReplacer(InputPlaceholder, InputFile, ModulePlaceholder, module)
	for _, word := range k.Command {
		invocation.Argv = append(invocation.Argv, fill.Replace(word))
	}
	invocation.Argv = append(invocation.Argv, args...)
	return invocation, nil
}

// each passes every value to check with its rule. It refuses the spellings
// that a program's own parser could split in another way.
func (a Arguments) each(args []string, check func(argument, ArgumentRule) error) error {
	positionals := a.Positionals
	for i := 0; i < len(args); i++ {
		given := argument{index: i, value: args[i]}
		var rule ArgumentRule
		if len(positionals) > 0 {
			rule = positionals[0]
		}
		var fault error
		switch {
		case !standsAlone(args[i], rule):
			var used int
			used, fault = a.option(&given, args[i+1:], check)
			i += used
		case len(positionals) > 0:
			positionals = positionals[1:]
			fault = check(given, rule)
		case a.UndeclaredArePaths:
			fault = check(given, pathRule())
		default:
			fault = fmt.Errorf("is one too many: this kind takes %d positional arguments", len(a.Positionals))
		}
		if fault != nil {
			return given.refuse(fault)
		}
	}
	return nil
}

func pathRule() ArgumentRule { return ArgumentRule{ArgumentRule: api.ArgumentRule{Rule: RulePath}} }

// standsAlone says whether a word is a value, and could not be taken for an option.
func standsAlone(word string, rule ArgumentRule) bool {
	return !strings.HasPrefix(word, "-") || rule.Rule == RuleInt && rule.check(word) == nil
}

// option checks an option with its value, and says how many of the following words it used.
func (a Arguments) option(given *argument, following []string, check func(argument, ArgumentRule) error) (used int, err error) {
	word := given.value
	name, value, joined := strings.Cut(word, "=")
	rule, declared := a.Options[name]
	if short := word[:min(len(word), 2)]; ValidOption(short) && word != short && (!declared || name == short) {
		given.option = short
		return 0, errors.New("has more stuck to it; give each short option, and its value, as an argument of its own")
	} else if !ValidOption(name) {
		return 0, errors.New("starts with a dash, and is not an option")
	}
	given.option = name
	given.declared = declared
	given.value = value
	if !declared {
		if err := a.admitUndeclared(name, !joined && len(following) > 0); err != nil {
			return 0, err
		}
		rule = pathRule()
	}
	switch {
	case joined:
		return 0, check(*given, rule)
	case rule.Rule == RuleFlag:
		return 0, nil
	case len(following) > 0 && standsAlone(following[0], rule):
		given.value = following[0]
		return 1, check(*given, rule)
	case declared:
		return 0, errors.New("needs a value, as the next argument unless that would start with a dash")
	}
	return 0, nil
}

func (a Arguments) admitUndeclared(name string, mayTakeNext bool) error {
	plain := func(name string) string {
		return strings.ToLower(strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"))
	}
	declared := make([]string, 0, len(a.Options))
	alike := false
	for other := range a.Options {
		declared = append(declared, other)
		// Many parsers take --no for --node, which would dodge its rule.
		alike = alike || strings.HasPrefix(name, "--") && strings.HasPrefix(plain(other), plain(name))
	}
	switch {
	case !a.UndeclaredArePaths && len(declared) == 0:
		return errors.New("is not allowed: this kind takes no options")
	case !a.UndeclaredArePaths || alike:
		slices.Sort(declared)
		return fmt.Errorf("is not one of this kind's options, which are: %s", strings.Join(declared, ", "))
	case mayTakeNext && len(a.Positionals) > 0:
		return errors.New("is undeclared, so what follows could be its value or a positional; put it last, or join its value with =")
	}
	return nil
}
