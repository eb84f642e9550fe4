package config

import (
	"regexp"

	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

var modulePattern = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)

type python struct {
	Warm    policy.WarmPython `yaml:"warm"`
	Imports []string          `yaml:"imports"`
}

func (p python) resolve(at document.Place, pool int) policy.Python {
	switch {
	case p.Warm == "" && len(p.Imports) == 0:
	case p.Warm != policy.WarmInterpreter && p.Warm != policy.WarmKernel:
		at.At("warm").Fail("must be interpreter or kernel")
	case pool == 0:
		at.At("warm").Fail("needs a pool above 0 to be kept in")
	}
	for i, name := range p.Imports {
		if !modulePattern.MatchString(name) {
			at.At("imports").Item(i).Fail("%q is not a module's name, such as pandas or matplotlib.pyplot", name)
		}
	}
	return policy.Python(p)
}
