package config

import (
	"reflect"
	"slices"

	"github.com/goccy/go-yaml/ast"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type arguments struct {
	Options     map[string]argumentRule `yaml:"options"`
	Positionals []argumentRule          `yaml:"positionals"`
	Undeclared  string                  `yaml:"undeclared"`
}

// argumentRule is written as a rule's name, a list of choices, or {pattern: …}.
type argumentRule struct{ policy.ArgumentRule }

func (r *argumentRule) fillFrom(at place) {
	if _, isList := at.node.(*ast.SequenceNode); isList {
		r.Rule = policy.RuleChoice
		if at.fill(reflect.ValueOf(&r.Choices).Elem()); len(r.Choices) == 0 {
			at.fail("lists no choice")
		}
		return
	}
	if at.tree.entries(at.node) == nil {
		at.fill(reflect.ValueOf(&r.Rule).Elem())
		if !slices.Contains([]string{policy.RuleName, policy.RuleNames, policy.RuleRoot, policy.RulePath, policy.RuleInt, policy.RuleFlag}, r.Rule) {
			at.fail("must be name, names, root, path, int, flag, a list of choices or {pattern: REGEXP}")
		}
		return
	}
	var written struct {
		Pattern string `yaml:"pattern"`
	}
	at.fill(reflect.ValueOf(&written).Elem())
	var err error
	if r.ArgumentRule, err = policy.PatternRule(written.Pattern); err != nil {
		at.at("pattern").fail("%v", err)
	} else if written.Pattern == "" {
		at.at("pattern").fail("must be a regular expression")
	}
}

func (a arguments) resolve(at place, hasProject bool) policy.Arguments {
	out := policy.Arguments{Options: map[string]policy.ArgumentRule{}, UndeclaredArePaths: a.Undeclared == policy.RulePath}
	usable := func(at place, rule string) {
		if !hasProject && (rule == policy.RulePath || rule == policy.RuleRoot) {
			text := at.key + ": the kind has no project to mount at " + api.ProjectDir + ", so every such value is refused"
			*at.notes = append(*at.notes, note{line: at.line, text: text})
		}
	}
	for name, rule := range a.Options {
		if !policy.ValidOption(name) {
			at.at("options").at(name).fail("is not an option's name, such as --out or -o")
		}
		usable(at.at("options").at(name), rule.Rule)
		out.Options[name] = rule.ArgumentRule
	}
	for i, rule := range a.Positionals {
		if rule.Rule == policy.RuleFlag {
			at.at("positionals").item(i).fail("only an option can be a flag")
		}
		usable(at.at("positionals").item(i), rule.Rule)
		out.Positionals = append(out.Positionals, rule.ArgumentRule)
	}
	if !slices.Contains([]string{"", "refuse", policy.RulePath}, a.Undeclared) {
		at.at("undeclared").fail("must be refuse or path")
	}
	usable(at.at("undeclared"), a.Undeclared)
	return out
}
