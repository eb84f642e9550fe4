package policy

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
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
	Profile *Profile
	Command []string
	Project *Project // nil if it has none
	Reach   Reach
	Arguments
	Modules        *Modules // nil unless the caller picks one
	Timeout, Grace time.Duration
	Concurrency    int
	MaxLogBytes    int64

	// Restricted kinds are open only to Users and Groups, which may be empty.
	Restricted    bool
	Users, Groups []uint32
}

// Project is a directory of the host, and who a job is when it works there.
type Project struct {
	api.Project
	UID, GID uint32
	// Code is closed to path arguments. A read-only project has none.
	Code Code
}

// Modules are the Python files of one package.
type Modules struct {
	Package string // dotted
	Dir     string // as the sandbox sees it
	Rules   map[string]Arguments
}

func among(caller Caller, users, groups []uint32) bool {
	return slices.Contains(users, caller.UID) ||
		slices.ContainsFunc(caller.Groups, func(gid uint32) bool { return slices.Contains(groups, gid) })
}

// OpenTo says whether both the kind and its profile admit the caller. Being an admin does not count.
func (k *Kind) OpenTo(caller Caller) bool {
	return (!k.Restricted || among(caller, k.Users, k.Groups)) &&
		(!k.Profile.Restricted || among(caller, k.Profile.Users, k.Profile.Groups))
}

// Takes says whether the command holds a placeholder.
func (k *Kind) Takes(placeholder string) bool {
	return slices.ContainsFunc(k.Command, func(argument string) bool { return strings.Contains(argument, placeholder) })
}

// OpenKinds names the kinds that are open to the caller, in order.
func OpenKinds(kinds map[string]*Kind, caller Caller) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(kinds)), func(name string) bool { return !kinds[name].OpenTo(caller) })
}

// Plan is the plan of a job's sandbox. The operator chose the timeout, so max_ttl does not bind it.
func (k *Kind) Plan(caller Caller) *Plan {
	plan := k.Profile.DefaultPlan()
	plan.Caller, plan.Kind, plan.Reach, plan.Locked, plan.TTL = caller, k, k.Reach, true, k.Timeout+startAllowance
	if k.Project != nil {
		plan.Workdir = api.ProjectDir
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
		if kind.Project = "read_only"; k.Project.Writable {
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

// Within says whether a clean, absolute path is dir or lies under it.
func Within(dir, name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}
