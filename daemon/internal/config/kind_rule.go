package config

import (
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
)

type arguments struct {
	Options     map[string]argumentRule `yaml:"options"`
	Positionals []argumentRule          `yaml:"positionals"`
	Undeclared  string                  `yaml:"undeclared"`
}

// argumentRule is written as a rule's name, a list of choices, or {pattern: …}.
type argumentRule struct{ kinds.ArgumentRule }

func (r *argumentRule) FillFrom(at document.Place) {
	if at.IsList() {
		r.Rule = kinds.RuleChoice
		at.Fill(&r.Choices)
		if len(r.Choices) == 0 {
			at.Fail("lists no choice")
		}
		return
	}
	if !at.IsMapping() {
		at.Fill(&r.Rule)
		if !slices.Contains([]string{kinds.RuleName, kinds.RuleNames, kinds.RuleRoot, kinds.RulePath, kinds.RuleInt, kinds.RuleFlag}, r.Rule) {
			at.Fail("must be name, names, root, path, int, flag, a list of choices or {pattern: REGEXP}")
		}
		return
	}
	var written struct {
		Pattern string `yaml:"pattern"`
	}
	at.Fill(&written)
	var err error
	if r.ArgumentRule, err = kinds.PatternRule(written.Pattern); err != nil {
		at.At("pattern").Fail("%v", err)
	} else if written.Pattern == "" {
		at.At("pattern").Fail("must be a regular expression")
	}
}

func (a arguments) resolve(at document.Place, hasProject bool) kinds.Arguments {
	out := kinds.Arguments{Options: map[string]kinds.ArgumentRule{}, UndeclaredArePaths: a.Undeclared == kinds.RulePath}
	usable := func(at document.Place, rule string) {
		if !hasProject && (rule == kinds.RulePath || rule == kinds.RuleRoot) {
			at.Warn("the kind has no project to mount at %s, so every such value is refused", api.ProjectDir)
		}
	}
	for name, rule := range a.Options {
		if !kinds.ValidOption(name) {
			at.At("options").At(name).Fail("is not an option's name, such as --out or -o")
		}
		usable(at.At("options").At(name), rule.Rule)
		out.Options[name] = rule.ArgumentRule
	}
	for i, rule := range a.Positionals {
		if rule.Rule == kinds.RuleFlag {
			at.At("positionals").Item(i).Fail("only an option can be a flag")
		}
		usable(at.At("positionals").Item(i), rule.Rule)
		out.Positionals = append(out.Positionals, rule.ArgumentRule)
	}
	if !slices.Contains([]string{"", "refuse", kinds.RulePath}, a.Undeclared) {
		at.At("undeclared").Fail("must be refuse or path")
	}
	usable(at.At("undeclared"), a.Undeclared)
	return out
}
