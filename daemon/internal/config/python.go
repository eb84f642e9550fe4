package config

import (
	"regexp"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

var modulePattern = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)

type python struct {
	Warm    policy.WarmPython `yaml:"warm"`
	Imports []string          `yaml:"imports"`
}

func (p python) resolve(at place, pool int) policy.Python {
	switch {
	case p.Warm == "" && len(p.Imports) == 0:
	case p.Warm != policy.WarmInterpreter && p.Warm != policy.WarmKernel:
		at.at("warm").fail("must be interpreter or kernel")
	case pool == 0:
		at.at("warm").fail("needs a pool above 0 to be kept in")
	}
	for i, name := range p.Imports {
		if !modulePattern.MatchString(name) {
			at.at("imports").item(i).fail("%q is not a module's name, such as pandas or matplotlib.pyplot", name)
		}
	}
	return policy.Python(p)
}
