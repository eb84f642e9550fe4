// Package kinds is the grammar of jobs: which program a kind runs, and which
// modules, arguments and paths a caller may give it. It does no I/O.
package kinds

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// What a kind's command may hold, to be replaced for each job.
const (
	InputPlaceholder  = "{input}"
	ModulePlaceholder = "{module}"
)

const (
	// InputFile is where a job finds its input.
	InputFile = "/tmp/input.json"
	// startAllowance is added to a job's timeout to give its sandbox's lifetime, which runs during a pull too.
	startAllowance = time.Hour
)

// Kind is a program that callers may run, but not choose.
type Kind struct {
	Name    string
	Profile *policy.Profile
	Command []string
	Project *Project // nil if it has none
	Reach   policy.Reach
	Arguments
	Modules        *Modules // nil unless the caller picks one
	Timeout, Grace time.Duration
	Concurrency    int
	MaxLogBytes    int64

	policy.Audience
}

// Project is a directory of the host, and who a job is when it works there.
type Project struct {
	policy.Project
	// Code is closed to path arguments. A read-only project has none.
	Code Code
}

// Modules are the Python files of one package.
type Modules struct {
	Package string // dotted
	Dir     string // as the sandbox sees it
	Rules   map[string]Arguments
}

// OpenTo says whether both the kind and its profile admit the caller. Being an admin does not count.
func (k *Kind) OpenTo(caller policy.Principal) bool {
	return k.Admits(caller) && k.Profile.Admits(caller)
}

// Takes says whether the command holds a placeholder.
func (k *Kind) Takes(placeholder string) bool {
	return slices.ContainsFunc(k.Command, func(argument string) bool { return strings.Contains(argument, placeholder) })
}

// OpenTo names those of the kinds that are open to the caller, in order.
func OpenTo(kinds map[string]*Kind, caller policy.Principal) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(name string) bool { return !kinds[name].OpenTo(caller) })
}

// Plan is the plan of a job's sandbox. The operator chose the timeout, so max_ttl does not bind it.
func (k *Kind) Plan(caller policy.Principal) *policy.Plan {
	plan := k.Profile.DefaultPlan()
	plan.Caller = caller
	plan.ForJob = true
	plan.Reach = k.Reach
	plan.Locked = true
	plan.TTL = k.Timeout + startAllowance
	if k.Project != nil {
		plan.Project = &k.Project.Project
		plan.Workdir = api.ProjectDir
		plan.OwnWorkdir = true
	}
	return plan
}

// Describe returns what callers may know of the kind.
func (k *Kind) Describe() api.Kind {
	kind := api.Kind{
		Name: k.Name, Profile: k.Profile.Name, Project: "none", Input: k.Takes(InputPlaceholder), Arguments: k.describe(),
		TimeoutSeconds: k.Timeout.Seconds(), GraceSeconds: k.Grace.Seconds(), Concurrency: k.Concurrency,
	}
	if k.Project != nil {
		kind.Project = "read_only"
		if k.Project.Writable {
			kind.Project = "writable"
		}
	}
	if k.Modules != nil {
		kind.Modules = &api.Modules{Prefix: k.Modules.Package + ".*", Rules: map[string]api.Arguments{}}
		for module, arguments := range k.Modules.Rules {
			kind.Modules.Rules[module] = arguments.describe()
		}
	}
	return kind
}
