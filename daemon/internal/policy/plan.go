package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Workspace is the default working directory.
const Workspace = link.Workspace

// Plan is a request that its profile allows, with every default filled in.
type Plan struct {
	Caller    Principal
	Profile   *Profile
	ForJob    bool     // if so, the caller may run nothing else in the sandbox
	Project   *Project // nil if the sandbox sees nothing of the host
	Image     string
	Limits    api.Limits
	Reach     Reach
	Locked    bool
	Workdir   string
	Env       map[string]string
	TTL, Idle time.Duration

	// ImageByPattern says that the profile does not list Image by its name.
	ImageByPattern bool
	Root, Debug    bool
	// Guest gives the usual user the name and the home of [link.Guest].
	Guest bool
	// Quota is the disk's, from Settle on.
	Quota api.DiskQuota
	// OwnWorkdir says that the request or the kind chose Workdir, so that the image does not.
	OwnWorkdir bool
	// Persist names the template that the sandbox is saved to when it ends, or is empty.
	Persist string
}

// Project is a directory of the host, and who a sandbox's user is when it works there.
type Project struct {
	api.Project
	UID, GID uint32
}

// Seconds converts a number of seconds from the wire. A positive one stays positive.
func Seconds(seconds float64) time.Duration {
	return time.Duration(math.Ceil(seconds * float64(time.Second)))
}

// NewPlan checks a request against its profile. It refuses by name what it cannot grant.
func NewPlan(profiles map[string]*Profile, caller Principal, spec api.Spec) (*Plan, error) {
	name := cmp.Or(spec.Profile, DefaultProfile)
	profile := profiles[name]
	if profile == nil {
		open := slices.DeleteFunc(slices.Sorted(maps.Keys(profiles)), func(name string) bool { return !profiles[name].OpenTo(caller) })
		return nil, api.Errorf(api.CodeInvalidRequest, "profile: there is no profile %q; you may use: %s", name, strings.Join(open, ", "))
	}
	if profile.JobsOnly {
		return nil, api.Errorf(api.CodeForbidden, "profile: %q is only for jobs; `sandboxctl job kinds` lists those that you may submit", name)
	}
	if !profile.OpenTo(caller) {
		return nil, api.Errorf(api.CodeForbidden, "profile: %q is not open to %s; ask an admin to add you to its users, groups or keys", name, caller.Name())
	}
	if err := cmp.Or(CheckEnv(spec.Env), CheckLabels(spec.Labels), CheckPath("workdir", cmp.Or(spec.Workdir, Workspace))); err != nil {
		return nil, err
	}
	plan := &Plan{
		Caller: caller, Profile: profile, Env: spec.Env, Persist: spec.Persist,
		Workdir: path.Clean(Absolute(Workspace, spec.Workdir)), OwnWorkdir: spec.Workdir != "",
		Locked: spec.Network.Locked || spec.ExpectPolicy != "",
		TTL:    cmp.Or(Seconds(spec.TTLSeconds), profile.TTL), Idle: Seconds(spec.IdleSeconds),
	}
	var err error
	if plan.Image, plan.ImageByPattern, err = profile.PermitImage(spec.Image); err != nil {
		return nil, err
	}
	if plan.TTL > profile.MaxTTL {
		return nil, profile.pastMost("ttl_seconds", spec.TTLSeconds, "max_ttl", profile.MaxTTL.Seconds())
	}
	if plan.Limits, err = profile.limits(spec.Limits); err != nil {
		return nil, err
	}
	if err := plan.grant(spec); err != nil {
		return nil, err
	}
	plan.Reach, err = profile.Reach(spec.Network)
	return plan, err
}

// Network returns the plan's network as callers see it.
func (p *Plan) Network() api.Network {
	network := api.Network{Mode: p.Reach.Mode, Locked: p.Locked}
	if network.Mode != api.NetworkNone {
		network.Allow = ruleTexts(p.Reach.Allow)
	}
	return network
}

// Policy returns the plan's policy for the image that its name stands for now.
func (p *Plan) Policy(image containers.Image) api.Policy {
	quarter := p.Limits.MemoryBytes / 4
	sizes := map[string]int64{}
	// Uncovered, a VOLUME would be unbounded space on the host's disk.
	for _, volume := range image.Volumes {
		sizes[path.Join("/", volume)] = quarter
	}
	for _, place := range p.Profile.Tmpfs {
		sizes[place.Path] = place.SizeBytes
	}
	own := map[string]int64{Workspace: p.Limits.WorkspaceBytes, "/tmp": p.Limits.TmpBytes, "/dev/shm": quarter}
	if p.Limits.DiskBytes == 0 {
		own[containers.Home] = quarter
	}
	if p.Guest && p.Limits.DiskBytes == 0 {
		own[link.GuestHome] = cmp.Or(sizes[link.GuestHome], p.Limits.WorkspaceBytes)
	}
	maps.DeleteFunc(own, func(_ string, size int64) bool { return size == 0 })
	maps.Copy(sizes, own)
	policy := api.Policy{
		Version: 1, ImageID: image.ID, UID: containers.UID, GID: containers.UID,
		Limits: p.Limits, Network: p.Network(), Egress: p.Reach.describe(), Filesystem: p.Profile.Filesystem, Debug: p.Debug,
		Persist: p.Persist != "", Runtime: p.Profile.Runtime, Engine: p.Profile.Engine, Unverified: p.Profile.Unverified,
	}
	if p.Limits.DiskBytes > 0 {
		policy.Disk = &api.Disk{SizeBytes: p.Limits.DiskBytes, Quota: p.Quota}
	}
	if p.Reuses() {
		policy.Reuse = api.ReuseOwner
	}
	if p.Guest {
		policy.Account = link.Guest
	}
	if p.Root {
		policy.UID, policy.GID = 0, 0
		policy.Capabilities = containers.RootCapabilities()
	}
	if project := p.Project; project != nil {
		policy.Project = &project.Project
		policy.UID, policy.GID = project.UID, project.GID
		delete(sizes, api.ProjectDir) // the project covers a VOLUME there
	}
	for _, place := range slices.Sorted(maps.Keys(sizes)) {
		if containers.InPod(policy) { // a kubelet makes none larger
			sizes[place] = min(sizes[place], p.Limits.MemoryBytes)
		}
		policy.Writable = append(policy.Writable, api.Tmpfs{Path: place, SizeBytes: sizes[place]})
	}
	policy.Seccomp = containers.SyscallList(policy).Digest
	return policy
}

// Hash names a policy. Locking is left out so that a hash read from any sandbox
// can be pinned, which locks.
func Hash(policy api.Policy) string {
	policy.Network.Locked = false
	canonical, _ := json.Marshal(policy) // its numbers are finite, so this cannot fail
	return fmt.Sprintf("sha256:%x", sha256.Sum256(canonical))
}

// DefaultPlan is the plan of a request that names only the profile.
func (p *Profile) DefaultPlan() *Plan {
	limits, _ := p.limits(api.Limits{}) // the configuration has checked the defaults
	return &Plan{Profile: p, Image: p.Image, Limits: limits, Reach: Reach{Mode: api.NetworkNone}, Workdir: Workspace, TTL: p.TTL, Root: p.Root}
}
